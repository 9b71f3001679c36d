"""Amaranth's own netlist of a design, built in about half the time.

Amaranth makes an object of every bit and passes each through several Python calls, which for a
wide datapath is most of a build. The overrides here do the same steps a word at a time, and a
test holds `build_netlist` to the very result of Amaranth's.
"""

# The stubs cover only Amaranth's public names.
# pyright: reportAttributeAccessIssue=false

from __future__ import annotations

import copy
import graphlib
import importlib
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any

_ast: Any = importlib.import_module("amaranth.hdl._ast")
_ir: Any = importlib.import_module("amaranth.hdl._ir")
_nir: Any = importlib.import_module("amaranth.hdl._nir")
_xfrm: Any = importlib.import_module("amaranth.hdl._xfrm")

_Net, _Value = _nir.Net, _nir.Value
_BITS = {"0": _Net(0), "1": _Net(1)}
CELL_SHIFT = 16
"""A net is its cell's number above its bit's. A signal's nets are negative until resolved."""


def prepare(fragment: Any, ports: dict[str, Any], name: str) -> Any:
    """As `Fragment.prepare`, for a fragment that defines every clock domain it uses."""
    fragment._propagate_domains_up()
    fragment._propagate_domains_down()
    return _ir.Design(_Lowerer()(fragment), fragment._prepare_ports(ports), hierarchy=(name,))


def build_netlist(design: Any) -> Any:
    netlist = _Netlist()
    with dismantled(_Emitter(netlist, design)) as emitter:
        emitter.emit_fragment(design.fragment, None)
    netlist.check_comb_cycles()
    netlist.resolve_all_nets()
    _ir._compute_net_flows(netlist)
    _ir._compute_ports(netlist)
    _ir._compute_ionet_dirs(netlist)
    _ir._compute_io_ports(netlist, design.ports)
    return netlist


@contextmanager
def dismantled(part: Any) -> Generator[Any]:
    """Empties `part` afterwards. Closures tie it in cycles, which are slow to collect."""
    yield part
    vars(part).clear()


def _word(nets: Iterable[Any]) -> Any:
    """As `_Value`, which asserts the type of each bit."""
    return tuple.__new__(_Value, nets)  # pyright: ignore[reportUnknownVariableType]


def _run_of_nets(first: int, width: int) -> Any:
    return _word(map(_Net, range(first, first + width)))


class _Lowerer(_xfrm.DomainLowerer):
    """Copies an expression once in each module. Amaranth would at each use, and its logic too."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, Any] = {}

    def map_statements(self, fragment: Any, new_fragment: Any) -> None:
        # Logic must not be shared with another module, which would then need ports for it.
        self._copies.clear()
        super().map_statements(fragment, new_fragment)
        self._copies.clear()

    def on_value(self, value: Any) -> Any:
        if id(value) not in self._copies:
            # The original is kept too, so that its ID cannot pass to another.
            self._copies[id(value)] = value, value if _is_wiring(value) else super().on_value(value)
        return self._copies[id(value)][1]


def _is_wiring(value: Any) -> bool:
    while type(value) is _ast.Slice:
        value = value.value
    if type(value) is _ast.Concat:
        return all(map(_is_wiring, value.parts))
    return type(value) in (_ast.Signal, _ast.Const)


class _Emitter(_ir.NetlistEmitter):
    def __init__(self, netlist: Any, design: Any) -> None:
        super().__init__(netlist, design)
        self.late_net_to_signal = netlist.late_to_signal

    def emit_signal(self, signal: Any) -> Any:
        signals = self.netlist.signals
        try:
            return signals[signal]
        except KeyError:
            value = signals[signal] = self.netlist.alloc_late_value(signal)
            return value

    def extend(self, value: Any, signed: bool, width: int) -> Any:
        if len(value) >= width:
            return value
        return _word((*value, *repeat(value[-1] if signed else _BITS["0"], width - len(value))))

    def connect(self, lhs: Any, rhs: Any, *, src_loc: object) -> None:
        connections = self.netlist.connections
        if len(set(lhs)) < len(lhs) or not connections.keys().isdisjoint(lhs):
            super().connect(lhs, rhs, src_loc=src_loc)  # which words the conflict
        connections.update(zip(lhs, rhs, strict=True))
        self.connect_src_loc.update(zip(lhs, repeat(src_loc)))


class _Netlist(_nir.Netlist):
    def add_value_cell(self, width: int, cell: Any) -> Any:
        assert width <= 1 << CELL_SHIFT
        return _run_of_nets(self.add_cell(cell) << CELL_SHIFT, width)

    def alloc_late_value(self, signal: Any) -> Any:
        self.last_late_net -= len(signal)
        value = _run_of_nets(self.last_late_net, len(signal))
        self.late_to_signal.update(zip(value, zip(repeat(signal), range(len(value))), strict=True))
        return value

    def resolve_value(self, value: Any) -> Any:
        return _word(map(self._drivers.get, value, value))

    def check_comb_cycles(self) -> None:
        """Amaranth's search, bit by bit, is kept to the cells that a cycle of cells may reach."""
        self._find_drivers()
        sources = {index: self._sources(cell) for index, cell in enumerate(self.cells)}
        order = graphlib.TopologicalSorter(sources)
        with suppress(graphlib.CycleError):
            order.prepare()
        view = copy.copy(self)
        view.cells, view.signals = list(self.cells), {}
        while cleared := order.get_ready():
            order.done(*cleared)
            for index in cleared:
                view.cells[index] = _Cleared
        with dismantled(view):
            _nir.Netlist.check_comb_cycles(view)

    def _find_drivers(self) -> None:
        connections = self.connections
        drivers: Any = dict(connections)
        self._drivers = drivers
        for net, source in connections.items():
            hops = 0
            while source < 0:
                source, hops = drivers[source], hops + 1
                if hops > len(connections):  # a ring of bare wires
                    super().check_comb_cycles()
            drivers[net] = source

    def _sources(self, cell: Any) -> set[int]:
        """The cells that its outputs may follow within a clock cycle."""
        if isinstance(cell, _nir.Top | _nir.Instance | _nir.SyncReadPort):
            return set()
        nets = (cell.clk, cell.arst) if isinstance(cell, _nir.FlipFlop) else cell.input_nets()
        return {net >> CELL_SHIFT for net in map(self._drivers.get, nets, nets)}


class _Cleared:
    """Stands for a cell that is on no cycle."""

    @staticmethod
    def output_nets(index: int) -> Iterable[Any]:
        return ()

    comb_edges_to = output_nets
