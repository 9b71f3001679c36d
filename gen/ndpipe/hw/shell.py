"""The top module: kernel cores behind one AXI4-Lite slave and any number of AXI4 masters."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, Module, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.atomics import Atomic, AtomicEngine, AtomicPort, RegisterEngine
from ndpipe.hw.control import LiteSlave, Window
from ndpipe.hw.fifo import Fifo
from ndpipe.hw.memory import Bus, Interconnect, ReadPort, WritePort
from ndpipe.hw.skid import SkidBuffer
from ndpipe.runtime.manifest import master_name
from ndpipe.verilog.tags import Tag, tag_of, tagged

_INCOMING, _OUTGOING = "s_axis_", "m_axis_"
_ANY_CHANNEL = Tag("channel", "channel")


@dataclass(frozen=True)
class PortMap:
    """The master of each of a core's `reads`, `writes` and `atomics`, and what each atomic does."""

    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    atomics: tuple[tuple[int, Atomic], ...] = ()
    buffer_beats: tuple[int, ...] = ()
    """For each of `reads`, its share of the master's buffer."""
    atomic_slots: int = AtomicEngine.CAPACITY
    """The words that its atomics work on at a time."""

    @property
    def masters(self) -> int:
        return 1 + max([0, *self.reads, *self.writes, *(at for at, _ in self.atomics)])

    def times(self, copies: int) -> PortMap:
        ports = self.reads * copies, self.writes * copies, self.atomics * copies
        return PortMap(*ports, self.buffer_beats * copies, self.atomic_slots)

    def members(self, bus: Bus) -> dict[str, Any]:
        """The ports of a component with this map."""
        return {
            "reads": Out(ReadPort(bus)).array(len(self.reads)),
            "writes": Out(WritePort(bus)).array(len(self.writes)),
            "atomics": Out(AtomicPort(bus)).array(len(self.atomics)),
        }


def id_bits(port_maps: Sequence[PortMap], number: int) -> int:
    """The width of a master's IDs, which the manifest gives before any hardware is made."""
    engine = any(at == number for port_map in port_maps for at, _ in port_map.atomics)
    readers = sum(port_map.reads.count(number) for port_map in port_maps)
    writers = sum(port_map.writes.count(number) for port_map in port_maps)
    return Interconnect.id_bits_for(readers + engine, writers + engine)


class _Master:
    """One AXI4 master's interconnect, with an atomic engine if any core needs one there."""

    def __init__(
        self, bus: Bus, number: int, cores: Sequence[Any], make: Callable[..., Any]
    ) -> None:
        self.name = master_name(number)
        self._reads: list[Any] = []
        self._writes: list[Any] = []
        self._sites: list[Any] = []
        atomics: list[Atomic] = []
        shares: list[int] = []
        for core in cores:
            port_map: PortMap = core.port_map
            reads = [k for k, at in enumerate(port_map.reads) if at == number]
            self._reads += (core.reads[k] for k in reads)
            shares += (port_map.buffer_beats[k] for k in reads)
            self._writes += (core.writes[k] for k, at in enumerate(port_map.writes) if at == number)
            for port, (at, atomic) in zip(core.atomics, port_map.atomics, strict=True):
                if at == number:
                    self._sites.append(port)
                    atomics.append(atomic)
        users = (c.port_map for c in cores if any(at == number for at, _ in c.port_map.atomics))
        slots = [port_map.atomic_slots for port_map in users]
        self._engine: Any = None
        if slots == [1] and RegisterEngine.suits(bus, atomics):
            self._engine = make(RegisterEngine, bus, tuple(atomics))
        elif slots:
            # A word that is always in use still needs a slot for each request.
            most = AtomicEngine.CAPACITY if 1 in slots else max(slots)
            self._engine = make(AtomicEngine, bus, tuple(atomics), most)
        if self._engine:
            self._reads.append(self._engine.read)
            shares.append(0)
            self._writes.append(self._engine.write)
        self.interconnect = make(
            Interconnect, bus, readers=tuple(shares), writers=len(self._writes)
        )
        assert len(self.interconnect.axi.arid) == id_bits([core.port_map for core in cores], number)

    def attach(self, m: Module) -> None:
        m.submodules[f"memory_{self.name}"] = links = self.interconnect
        tagged(links, Tag("bus", f"AXI master {self.name}"))
        ports, ends = [*self._reads, *self._writes], [*links.reads, *links.writes]
        if self._engine:
            m.submodules[f"atomics_{self.name}"] = self._engine
            tagged(self._engine, Tag("bus", f"atomic engine of {self.name}"))
            ports, ends = ports + self._sites, ends + self._engine.sites
        for port, end in zip(ports, ends, strict=True):
            wiring.connect(m, port, end)


@dataclass(frozen=True)
class Conduit:
    """A channel's queue: it holds at least `depth` values, and moves one a cycle.

    With a `port`, `s_axis_ID` or `m_axis_ID`, its far end is that AXI4-Stream port of the shell.
    """

    name: str
    width: int
    depth: int
    port: str | None = None
    tag: Tag = _ANY_CHANNEL

    def __post_init__(self) -> None:
        if self.width < 1 or self.depth < 0:
            raise ValueError(f"a conduit cannot hold {self.depth} values of {self.width} bits")
        if self.port is not None and not (self.incoming or self.outgoing):
            raise ValueError(f"a stream port is {_INCOMING}ID or {_OUTGOING}ID, not {self.port}")

    @property
    def incoming(self) -> bool:
        return self.port is not None and self.port.startswith(_INCOMING)

    @property
    def outgoing(self) -> bool:
        return self.port is not None and self.port.startswith(_OUTGOING)

    @property
    def capacity(self) -> int:
        """The most values that the queue holds. A `Fifo` has one in each of its output stages."""
        if self.depth <= SkidBuffer.CAPACITY:
            return SkidBuffer.CAPACITY
        return self.depth + Fifo.latency_for(self.width, self.depth) - 1

    def queue(self, make: Callable[..., Any]) -> SkidBuffer | Fifo:
        shallow = self.depth <= SkidBuffer.CAPACITY
        return make(SkidBuffer, self.width) if shallow else make(Fifo, self.width, self.depth)


class Shell(wiring.Component):
    """Gives cores their register windows, their units a share of a master, and their channels.

    A core is a component with attributes `name`, `fields` and `port_map`, and these members:

    - `control`: `In(Control(fields))`
    - `reads`, `writes`, `atomics`: as `port_map.members` gives them
    - `moving`: something advanced in this cycle
    - `retiring`: a work-item or the kernel finished in this cycle
    - `waiting`: a bit for each place at which it can be blocked

    The last three feed the `probe_*` wires, which only simulators read.

    Windows lie 4096 apart, in the cores' order. An autorun core has None for `fields`, and neither
    `control` nor a window. A core may name conduits in attributes `receives_from` and `sends_to`;
    it then has a stream for each, `receive0`, `receive1`, ... and `send0`, `send1`, ...

    `make(block, *args)` builds each of the shell's own blocks. `observer(m, cores, axi, queues)`
    may add logic to the top module that watches the cores, each master and each conduit's queue.
    """

    ap_clk: Signal
    ap_rst_n: Signal
    interrupt: Signal

    def __init__(
        self,
        bus: Bus,
        cores: Sequence[Any],
        channels: Sequence[Conduit] = (),
        *,
        masters: int = 1,
        make: Callable[..., Any] = operator.call,
        observer: Callable[[Module, Sequence[Any], Sequence[Any], Sequence[Any]], None]
        | None = None,
    ) -> None:
        if not cores:
            raise ValueError("a shell holds at least one core")
        if (needed := max(core.port_map.masters for core in cores)) > masters:
            raise ValueError(f"the cores need {needed} masters, not {masters}")
        self._make, self._observer = make, observer
        self._queues: list[Any] = []
        self.cores = tuple(cores)
        self.channels = tuple(channels)
        self._launched = [core for core in cores if core.fields is not None]
        sent = [channel.name for channel in channels if not channel.incoming]
        received = [channel.name for channel in channels if not channel.outgoing]
        self._senders = _ends(cores, "sends_to", "send", sent)
        self._receivers = _ends(cores, "receives_from", "receive", received)
        self._lite = make(LiteSlave, len(self._launched))
        self._masters = [_Master(bus, number, cores, make) for number in range(masters)]
        self._buses = {"s_axi_control": self._lite.axi}
        self._buses |= {master.name: master.interconnect.axi for master in self._masters}
        members = {"ap_clk": In(1), "ap_rst_n": In(1), "interrupt": Out(1)}
        for prefix, axi in self._buses.items():
            members |= {f"{prefix}_{name}": port for name, port in axi.signature.members.items()}
        for channel in (channel for channel in channels if channel.port):
            if f"{channel.port}_tdata" in members:
                raise ValueError(f"two conduits have the port {channel.port}")
            flow = In if channel.incoming else Out
            members[f"{channel.port}_tdata"] = flow(channel.width)
            members[f"{channel.port}_tvalid"] = flow(1)
            members[f"{channel.port}_tready"] = flow(1).flip()
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.d.comb += [ClockSignal().eq(self.ap_clk), ResetSignal().eq(~self.ap_rst_n)]
        m.submodules.lite = self._lite
        self._expose_buses(m)
        self._attach_cores(m)
        self._attach_windows(m)
        self._probe(m, Cat(self._attach_channel(m, channel) for channel in self.channels))
        if self._observer:
            masters = [master.interconnect.axi for master in self._masters]
            self._observer(m, self.cores, masters, self._queues)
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
        for core in self.cores:
            m.submodules[f"kernel_{core.name}"] = core
        for master in self._masters:
            master.attach(m)

    def _attach_windows(self, m: Module) -> None:
        interrupts = []
        for core, access in zip(self._launched, self._lite.windows, strict=True):
            window = self._make(Window, tuple(core.fields), getattr(core, "group", None))
            m.submodules[f"registers_{core.name}"] = window
            if tag := tag_of(core):
                tagged(window, tag._replace(owner="argument registers"))
            wiring.connect(m, access, window.access)
            wiring.connect(m, window.control, core.control)
            reads = [port.fault for port in core.reads] + [a.read_error for a in core.atomics]
            writes = [port.error for port in core.writes] + [a.write_error for a in core.atomics]
            m.d.comb += window.read_error.eq(Cat(reads).any())
            m.d.comb += window.write_error.eq(Cat(writes).any())
            interrupts.append(window.interrupt)
        m.d.sync += self.interrupt.eq(Cat(interrupts).any())

    def _attach_channel(self, m: Module, channel: Conduit) -> Value:
        """Returns whether a value enters or leaves it."""
        # Numbered, because the name of an array's element is no identifier.
        m.submodules[f"channel_{self.channels.index(channel)}"] = queue = channel.queue(self._make)
        self._queues.append(tagged(queue, channel.tag))
        if channel.incoming:
            tdata, tvalid, tready = self._stream_port(channel)
            m.d.comb += [queue.i.payload.eq(tdata), queue.i.valid.eq(tvalid)]
            m.d.comb += tready.eq(queue.i.ready & self.ap_rst_n)
            # Only a simulator reads it, to tell whether all that was fed has reached a kernel.
            read = Signal(32, name=f"probe_read_{channel.port}")
            m.d.sync += read.eq(read + (queue.o.valid & queue.o.ready))
        else:
            wiring.connect(m, self._senders[channel.name], queue.i)
        if channel.outgoing:
            tdata, tvalid, tready = self._stream_port(channel)
            m.d.comb += [tdata.eq(queue.o.payload), tvalid.eq(queue.o.valid & self.ap_rst_n)]
            m.d.comb += queue.o.ready.eq(tready)
        else:
            wiring.connect(m, queue.o, self._receivers[channel.name])
        return (queue.i.valid & queue.i.ready) | (queue.o.valid & queue.o.ready)

    def _stream_port(self, channel: Conduit) -> list[Signal]:
        return [getattr(self, f"{channel.port}_t{name}") for name in ("data", "valid", "ready")]

    def _probe(self, m: Module, transfers: Value) -> None:
        waiting = Cat(core.waiting for core in self.cores)
        m.d.comb += Signal(len(waiting), name="probe_waiting").eq(waiting)
        events = {
            "probe_moves": Cat(*(core.moving for core in self.cores), transfers),
            "probe_retired": Cat(core.retiring for core in self.cores),
            "probe_transfers": transfers,
        }
        for name, causes in events.items():
            cycles = Signal(32, name=name)
            with m.If(causes.any()):
                m.d.sync += cycles.eq(cycles + 1)


def _ends(cores: Sequence[Any], attribute: str, member: str, names: list[str]) -> dict[str, Any]:
    """For each of these conduits, the stream of the one core that lists it in `attribute`."""
    ends = [
        (name, getattr(core, f"{member}{number}"))
        for core in cores
        for number, name in enumerate(getattr(core, attribute, ()))
    ]
    listed = sorted(name for name, _ in ends)
    if listed != sorted(set(names)) or len(listed) != len(names):
        raise ValueError(f"the cores' {attribute} must name each of {names} once, not {listed}")
    return dict(ends)
