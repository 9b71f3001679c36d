"""From a component to RTLIL, Yosys's input, by way of Amaranth's own back end.

Only this file, netlist.py and outline.py reach into Amaranth's internals, and they are why its
version is pinned. It departs from `amaranth.back.rtlil.convert` in giving everything a plain name,
and in leaving out what would only swell the Verilog: a wire for each field, and tables of zeros.
"""

# The stubs cover only Amaranth's public names.
# pyright: reportAttributeAccessIssue=false

from __future__ import annotations

import importlib
from dataclasses import dataclass, field
from typing import Any

from amaranth.hdl import ClockDomain, Fragment, Instance
from amaranth.lib import wiring

from ndpipe.verilog.library import ports
from ndpipe.verilog.names import claim, claim_submodule
from ndpipe.verilog.netlist import build_netlist, dismantled, prepare
from ndpipe.verilog.outline import outline

_ir: Any = importlib.import_module("amaranth.hdl._ir")
_nir: Any = importlib.import_module("amaranth.hdl._nir")
_backend: Any = importlib.import_module("amaranth.back.rtlil")

NOTE = "ndpipe_note"
"""A signal's attribute of this name becomes a comment above its wire."""
APART = "ndpipe_apart"
"""A register with this attribute is marked `keep`, so that synthesis merges it with no other."""


@dataclass
class Extras:
    """What is added to a module's text after Yosys has written it, by wire or memory name."""

    notes: dict[str, str] = field(default_factory=dict[str, str])
    blank_memories: set[str] = field(default_factory=set[str])


class Converter:
    """Collects the RTLIL of components, as modules with distinct names."""

    def __init__(self, taken: set[str]) -> None:
        self.extras: dict[str, Extras] = {}
        self.outlines: dict[str, bytes] = {}
        """Of each component that was added, by its name."""
        self._design = _backend.Design(emit_src=False)
        self._taken = taken

    def __str__(self) -> str:
        return str(self._design)

    def add(self, component: wiring.Component, name: str) -> list[str]:
        """Adds the component and its submodules. Returns the modules that it instantiates."""
        design = _prepare(component, name)
        netlist = build_netlist(design)
        self.outlines[name] = outline(design, netlist)
        empty = _backend.EmptyModuleChecker(netlist)
        names = {
            module.name: claim_submodule("_".join(module.name), self._taken)
            for module in netlist.modules[1:]
        }
        names[name,] = name
        for index, module in enumerate(netlist.modules):
            if not empty.is_empty(index):
                builder = self._design.module(names[module.name])
                builder.attributes.clear()
                with dismantled(_Emitter(builder, netlist, module, _Forgetful(), empty)) as emitter:
                    self.extras[builder.name] = emitter.emit_with(names)
        return [cell.type for cell in netlist.cells if isinstance(cell, _nir.Instance)]


def _prepare(component: wiring.Component, name: str) -> Any:
    inward, outward = _ir.PortDirection.Input, _ir.PortDirection.Output
    pins = {port: (s, inward if is_input else outward) for port, s, is_input in ports(component)}
    fragment: Any = Fragment.get(component, None)
    if isinstance(fragment, Instance):  # a stand-in as the top needs a module around it
        instance, fragment = fragment, Fragment()
        fragment.add_subfragment(instance, "block")
    if "sync" not in fragment.domains:
        sync = ClockDomain("sync")
        fragment.add_domains(sync)
        pins = {"clk": (sync.clk, inward), "rst": (sync.rst, inward), **pins}
    design = prepare(fragment, pins, name)
    _rename(design, design.fragment, (name,), set(pins))
    return design


def _rename(design: Any, fragment: Any, path: tuple[str, ...], pins: set[str]) -> None:
    """Gives signals and submodules plain names. Those of the top's ports stay as they are."""
    info = design.fragments[fragment]
    info.name = path
    taken = set(pins)
    for child, _, _ in fragment.subfragments:
        _rename(design, child, (*path, claim(design.fragments[child].name[-1], taken)), set())
    for signal, name in list(info.signal_names.items()):
        if name not in pins:
            info.signal_names[signal] = claim(name, taken)


class _Forgetful:
    """Stands for the map from signals to paths, which is slow to fill and of no use here."""

    def __setitem__(self, signal: object, path: object) -> None:
        pass


class _Emitter(_backend.ModuleEmitter):
    def emit_with(self, module_names: dict[tuple[str, ...], str]) -> Extras:
        self._extras = Extras()
        self.emit()
        for index in self.module.submodules:
            path = self.netlist.modules[index].name
            if cell := self.builder.contents.get(f"\\{path[-1]}"):
                cell.kind = f"\\{module_names[path]}"
        for signal, name in self.module.signal_names.items():
            if NOTE in signal.attrs:
                self._extras.notes[name] = str(signal.attrs[NOTE])
        for name, item in self.builder.contents.items():
            if isinstance(item, _backend.Wire):
                attributes = item.attributes.items()
                item.attributes = {
                    k: v for k, v in attributes if k != NOTE and not k.startswith("enum_")
                }
                if name.startswith("\\") and item.width and "keep" not in item.attributes:
                    item.attributes["ndpipe_named"] = 1
        return self._extras

    def emit_signal_fields(self) -> None:
        pass

    def emit_memory(self, cell_idx: int, cell: Any) -> None:
        if not cell.width:  # a queue of empty tokens has one, and Yosys divides by the width
            del self.builder.contents[self.memories[cell_idx].memid]
        elif self.memories[cell_idx].num_write_ports and not any(cell.init):
            self._extras.blank_memories.add(cell.name)
        else:
            super().emit_memory(cell_idx, cell)

    def emit_write_port(self, cell_idx: int, cell: Any) -> None:
        if len(cell.data):
            super().emit_write_port(cell_idx, cell)

    def emit_read_port(self, cell_idx: int, cell: Any) -> None:
        if cell.width:
            super().emit_read_port(cell_idx, cell)
