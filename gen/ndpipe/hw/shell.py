"""The top module: kernel cores behind one AXI4-Lite slave and one AXI4 master."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, Module, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.control import LiteSlave, Window
from ndpipe.hw.memory import Bus, Interconnect


class Shell(wiring.Component):
    """Gives core k the register window at 4096 k, and every core's units a share of the bus.

    A core is a component with attributes `name` and `fields`, and these members:

    - `control`: `In(Control(fields))`
    - `reads`, `writes`: arrays, perhaps empty, of `Out(ReadPort(bus))` and `Out(WritePort(bus))`
    - `moving`: something advanced in this cycle
    - `retiring`: a work-item or the kernel finished in this cycle
    - `waiting`: a bit for each place at which it can be blocked

    The last three feed the `probe_*` wires, which only simulators read.
    """

    ap_clk: Signal
    ap_rst_n: Signal
    interrupt: Signal

    def __init__(self, bus: Bus, cores: Sequence[Any]) -> None:
        if not cores:
            raise ValueError("a shell holds at least one core")
        self.cores = tuple(cores)
        self._lite = LiteSlave(len(cores))
        self._interconnect = Interconnect(
            bus,
            readers=sum(len(core.reads) for core in cores),
            writers=sum(len(core.writes) for core in cores),
        )
        self._buses = {"s_axi_control": self._lite.axi, "m_axi_gmem": self._interconnect.axi}
        members = {"ap_clk": In(1), "ap_rst_n": In(1), "interrupt": Out(1)}
        for prefix, axi in self._buses.items():
            members |= {f"{prefix}_{name}": port for name, port in axi.signature.members.items()}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.d.comb += [ClockSignal().eq(self.ap_clk), ResetSignal().eq(~self.ap_rst_n)]
        m.submodules.lite = self._lite
        m.submodules.memory = self._interconnect
        self._expose_buses(m)
        self._attach_cores(m)
        self._probe(m)
        return m

    def _expose_buses(self, m: Module) -> None:
        for prefix, axi in self._buses.items():
            for name, member in axi.signature.members.items():
                inner, outer = getattr(axi, name), getattr(self, f"{prefix}_{name}")
                if member.flow == In:
                    m.d.comb += inner.eq(outer)
                elif name.endswith("valid"):
                    # AXI wants valid low throughout reset, also before its first clock edge.
                    m.d.comb += outer.eq(inner & self.ap_rst_n)
                else:
                    m.d.comb += outer.eq(inner)

    def _attach_cores(self, m: Module) -> None:
        reads, writes = iter(self._interconnect.reads), iter(self._interconnect.writes)
        interrupts = []
        for core, access in zip(self.cores, self._lite.windows, strict=True):
            m.submodules[f"kernel_{core.name}"] = core
            m.submodules[f"registers_{core.name}"] = window = Window(core.fields)
            wiring.connect(m, access, window.access)
            wiring.connect(m, window.control, core.control)
            for port in core.reads:
                wiring.connect(m, port, next(reads))
            for port in core.writes:
                wiring.connect(m, port, next(writes))
            m.d.comb += [
                window.read_error.eq(Cat(port.error for port in core.reads).any()),
                window.write_error.eq(Cat(port.error for port in core.writes).any()),
            ]
            interrupts.append(window.interrupt)
        m.d.sync += self.interrupt.eq(Cat(interrupts).any())

    def _probe(self, m: Module) -> None:
        waiting = Cat(core.waiting for core in self.cores)
        m.d.comb += Signal(len(waiting), name="probe_waiting").eq(waiting)
        moves, retired = Signal(32, name="probe_moves"), Signal(32, name="probe_retired")
        with m.If(Cat(core.moving for core in self.cores).any()):
            m.d.sync += moves.eq(moves + 1)
        with m.If(Cat(core.retiring for core in self.cores).any()):
            m.d.sync += retired.eq(retired + 1)
