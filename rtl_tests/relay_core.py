"""An autorun core built without the compiler, for testing the shell's channels."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.shell import PortMap


class RelayCore(wiring.Component):
    """Adds 1 to each value from one conduit, and sends it down another in the same cycle."""

    fields = None
    port_map = PortMap()

    def __init__(self, bus, name, source, target, width):
        self.name, self.receives_from, self.sends_to = name, (source,), (target,)
        super().__init__(
            {
                **self.port_map.members(bus),
                "receive0": In(stream.Signature(width)),
                "send0": Out(stream.Signature(width)),
                "moving": Out(1),
                "retiring": Out(1),
                "waiting": Out(1),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.d.comb += [
            self.send0.payload.eq(self.receive0.payload + 1),
            self.send0.valid.eq(self.receive0.valid),
            self.receive0.ready.eq(self.send0.ready),
            self.waiting.eq(~self.receive0.valid),
        ]
        return m
