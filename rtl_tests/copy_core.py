"""A small kernel core built without the compiler, for testing the shell.

It is the task kernel `copy(global const uint *source, global uint *target, uint n)`.
"""

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.control import Control, Field
from ndpipe.hw.memory import Bus, Load, Store
from ndpipe.hw.shell import PortMap, Shell

SOURCE, TARGET, COUNT = 80, 88, 96
"""The offsets of the arguments' registers."""


class CopyCore(wiring.Component):
    """Copies a word a cycle. `waiting` has bit 0 for the load and bit 1 for the store."""

    port_map = PortMap(reads=(0,), writes=(0,), buffer_beats=(128,))

    def __init__(self, bus, name="copy"):
        self.bus, self.name = bus, name
        self.fields = (
            Field("source", SOURCE, bus.address_bits),
            Field("target", TARGET, bus.address_bits),
            Field("n", COUNT, 32),
        )
        super().__init__(
            {
                "control": In(Control(self.fields)),
                **self.port_map.members(bus),
                "moving": Out(1),
                "retiring": Out(1),
                "waiting": Out(2),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.load = load = Load(self.bus, size=4, alignment=4, beats=128)
        m.submodules.store = store = Store(self.bus, size=4, alignment=4)
        wiring.connect(m, load.port, wiring.flipped(self.reads[0]))
        wiring.connect(m, store.port, wiring.flipped(self.writes[0]))

        values = self.control.values
        running, asked, stored = Signal(), Signal(32), Signal(32)
        asking, storing = load.i.valid & load.i.ready, store.i.valid & store.i.ready
        m.d.comb += [
            load.i.valid.eq(running & (asked != values.n)),
            load.i.payload.address.eq(values.source + (asked << 2)),
            load.i.payload.enable.eq(1),
            load.o.ready.eq(store.i.ready),
            store.i.valid.eq(load.o.valid),
            store.i.payload.address.eq(values.target + (stored << 2)),
            store.i.payload.enable.eq(1),
            store.i.payload.data.eq(load.o.payload.data),
            store.o.ready.eq(1),
            store.flush.eq(running & (stored == values.n)),
            self.control.done.eq(store.flush & store.idle),
            self.moving.eq(asking | storing),
            self.retiring.eq(self.control.done),
            self.waiting.eq(Cat((asked != stored) & ~load.o.valid, ~store.idle & ~storing)),
        ]
        with m.If(asking):
            m.d.sync += asked.eq(asked + 1)
        with m.If(storing):
            m.d.sync += stored.eq(stored + 1)
        with m.If(self.control.start):
            m.d.sync += [running.eq(1), asked.eq(0), stored.eq(0)]
        with m.Elif(self.control.done):
            m.d.sync += running.eq(0)
        return m


def copy_shell(bus_bits=128, address_bits=32, kernels=("copy",)):
    """A shell with one copying core for each name in `kernels`."""
    bus = Bus(bus_bits, address_bits)
    return Shell(bus, [CopyCore(bus, name) for name in kernels])
