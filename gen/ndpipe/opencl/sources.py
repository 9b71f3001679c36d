"""Source text that a program hands over, made into files for the front end.

The files lie in the cache under a digest of their content. So a source has the same path in every
run, and its Verilog and simulator are found in the cache again.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ndpipe import cache
from ndpipe.errors import SourceError
from ndpipe.files import write_all
from ndpipe.options import BuildOptions, parse_options

_MAIN = "program.cl"
_STATIC = re.compile(r"\bstatic\b[^;{}()=\[]*?(\w+)\s*[(\[=;]")


@dataclass(frozen=True)
class Unit:
    """A source with its embedded headers. A character of these texts stands for one byte."""

    text: str
    options: tuple[str, ...]
    directory: str
    """Where the program was, which is where its options and `#include` lines start from."""
    headers: dict[str, str] = field(default_factory=dict[str, str])

    def files(self, folder: str) -> dict[str, str]:
        for name in self.headers:
            path = PurePosixPath(name)
            if path.is_absolute() or ".." in path.parts or not path.name or name == _MAIN:
                raise SourceError(f"an embedded header cannot have the name {name!r}")
        return {folder + name: text for name, text in {**self.headers, _MAIN: self.text}.items()}


@dataclass(frozen=True)
class Objects:
    """What `clCompileProgram` makes, or a library of such."""

    units: tuple[Unit, ...]
    library: bool = False


def lay_out(units: Sequence[Unit], extra: Sequence[str]) -> tuple[Path, BuildOptions]:
    """A file and options for the front end, which links nothing: several units become one."""
    if len(units) == 1:
        folders, files = [""], units[0].files("")
    else:
        folders = [f"unit{number}/" for number in range(len(units))]
        files = {_MAIN: "".join(_joined(units, folders))}
        for unit, folder in zip(units, folders, strict=True):
            files |= unit.files(folder)
    root = _stored(files)
    options = parse_options([*(word for unit in units for word in unit.options), *extra])
    embedded = [
        f"-I{root / each}" for each, unit in zip(folders, units, strict=True) if unit.headers
    ]
    own = [
        f"-I{os.path.join(unit.directory, flag[2:])}" if flag.startswith("-I") else flag
        for unit in units
        for flag in parse_options(unit.options).clang
        if len(units) == 1 or not _is_macro(flag)
    ]
    working = [f"-I{unit.directory}" for unit in units]
    options.clang = [*embedded, *own, *parse_options(extra).clang, *working]
    options.libraries = [os.path.join(units[0].directory, name) for name in options.libraries]
    folders = [*options.library_folders, "."]
    options.library_folders = [os.path.join(units[0].directory, name) for name in folders]
    return root / _MAIN, options


def _joined(units: Sequence[Unit], folders: Sequence[str]) -> Iterator[str]:
    """Each unit keeps its own `-D` macros, and the `static` names that another also uses."""
    for number, (unit, folder) in enumerate(zip(units, folders, strict=True)):
        others = {
            word for each in units if each is not unit for word in re.findall(r"\w+", each.text)
        }
        macros = {
            name: f"{name}_in_unit{number}" for name in _STATIC.findall(unit.text) if name in others
        }
        for flag in filter(_is_macro, parse_options(unit.options).clang):
            name, equals, value = flag[2:].partition("\n")[0].partition("=")
            macros.pop(name, None)
            if flag.startswith("-D"):
                macros[name] = value if equals else "1"
        yield from (f"#define {name} {value}\n" for name, value in macros.items())
        yield f'#include "{folder}{_MAIN}"\n'
        yield from (f"#undef {name.partition('(')[0]}\n" for name in macros)


def _is_macro(flag: str) -> bool:
    return flag.startswith(("-D", "-U"))


def _stored(texts: Mapping[str, str]) -> Path:
    files = {name: text.encode("latin-1") for name, text in texts.items()}
    key = [part for file in files.items() for part in file]
    return cache.cached("sources", key, lambda folder: write_all(folder, files))
