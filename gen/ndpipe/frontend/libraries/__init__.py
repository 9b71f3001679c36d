"""RTL libraries: Verilog modules that kernels call as functions."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.diagnostics import Diagnostic
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.libraries import manifest, modules
from ndpipe.frontend.libraries.manifest import Entry
from ndpipe.frontend.llvm import VOID, Function, Module, PointerType, Type
from ndpipe.options import BuildOptions
from ndpipe.rtl import Port, RtlFunction, RtlLibrary

_SUFFIXES = (".xml", ".aoclib")


class Libraries:
    """Those that the options name."""

    def __init__(self, options: BuildOptions) -> None:
        self.warnings: list[Diagnostic] = []
        self.manifests = [Path(each) for each in options.libraries if each.endswith(_SUFFIXES)]
        for name in options.linked:
            if found := manifest.find(name, [*options.library_folders, "."]):
                self.manifests.append(found)
            else:
                what = f"-l {name} is ignored: no -L folder has {Path(name).stem}.xml"
                hint = "ndpipe reads a library's XML manifest, and not Intel's compiled form."
                self.warnings.append(Diagnostic("warning", None, what, hint))
        self.entries: dict[str, Entry] = {}
        for entry in (each for path in _distinct(self.manifests) for each in manifest.read(path)):
            name = entry.function.name
            if (first := self.entries.setdefault(name, entry)) is not entry:
                what = f"'{name}' is also described at {first.function.location.brief}"
                raise SourceError.at(entry.function.location, what)
        given = (Path(each) for each in options.libraries if not each.endswith(_SUFFIXES))
        models = (path for entry in self.entries.values() for path in entry.models)
        self.sources = _distinct([*models, *given])
        """The OpenCL C that is read before the program's own."""

    @property
    def files(self) -> list[Path]:
        needed = (path for entry in self.entries.values() for path in entry.files)
        return _distinct([*self.manifests, *self.sources, *needed])

    def used(self, module: Module, called: Collection[str]) -> RtlLibrary:
        """A function whose module cannot be simulated is left to its C model, with a warning."""
        functions: dict[str, RtlFunction] = {}
        files: list[Path] = []
        defined: set[str] = set()
        for name, entry in self.entries.items():
            if name not in called:
                continue
            obstacle, names = (entry.obstacle, ()) if entry.obstacle else modules.examine(entry)
            place = entry.function.location
            if not obstacle:
                _check_types(entry.function, module.functions[name], Layout(module.pointer_bits))
                functions[name] = entry.function
                files += entry.files
                defined.update(names)
            elif module.functions[name].blocks:
                what = f"'{name}' is built from its C model, as {obstacle}"
                self.warnings.append(Diagnostic("warning", place, what))
            else:
                raise SourceError.at(place, f"'{name}' needs a C model, as {obstacle}")
        return RtlLibrary(functions, modules.joined(_distinct(files)), tuple(sorted(defined)))


def _distinct(paths: Iterable[Path]) -> list[Path]:
    return list({os.path.abspath(path): path for path in paths}.values())


def _check_types(described: RtlFunction, declared: Function, layout: Layout) -> None:
    """A struct is passed by a pointer, and so is a struct that is returned."""
    parameters = [each for each in declared.parameters if not each.sret]
    place, name = described.location, described.name
    if len(parameters) != len(described.inputs):
        what = f"'{name}' has {len(parameters)} arguments, but {len(described.inputs)} INPUT ports"
        raise SourceError.at(place, what)
    for parameter, port in zip(parameters, described.inputs, strict=True):
        _check_width(port, parameter.byval or parameter.type, layout, place)
    returned = next((p.sret for p in declared.parameters if p.sret), declared.return_type)
    _check_width(described.output, returned, layout, place)


def _check_width(port: Port, type: Type, layout: Layout, place: Location) -> None:
    if isinstance(type, PointerType) or type == VOID:
        raise SourceError.at(place, f"the port '{port.name}' needs a value, not a pointer or void")
    if port.width not in (layout.bits(type), 8 * layout.size(type)):
        what = f"the port '{port.name}' has {port.width} bits, but its C type {layout.bits(type)}"
        raise SourceError.at(place, what)
