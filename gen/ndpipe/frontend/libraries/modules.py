"""A library's Verilog as one text, and what Yosys finds in it."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ndpipe import tools
from ndpipe.errors import Location, SourceError, ToolError
from ndpipe.frontend.libraries.manifest import Entry
from ndpipe.rtl import SIGNALS, RtlFunction

_SOURCES = (".v", ".sv")
_INCLUDE = re.compile(r'\s*`include\s+"([^"]+)"')
# The simulators keep their own time.
_TIMESCALE = re.compile(r"\s*`timescale\b")
_FAULT = re.compile(r"library\.v:(\d+)\S* ERROR: (.*)")
_MOST_NESTED = 16

_Line = tuple[Location, str]


def joined(files: Sequence[Path]) -> str:
    return "".join(f"{text}\n" for _, text in _lines(files))


def examine(entry: Entry) -> tuple[str, list[str]]:
    """Why the module cannot be simulated, if it cannot; and the modules that its files define."""
    function, lines = entry.function, list(_lines(entry.files))
    if any("$readmem" in text.partition("//")[0] for _, text in lines):
        return "its module reads a file of data, which the design would not carry", []
    defined, used = _elaborated(function, lines)
    cells = (cell["type"] for module in used.values() for cell in module["cells"].values())
    if missing := sorted(kind for kind in cells if kind[0] != "$" and kind not in used):
        return f"its module uses '{missing[0]}', which none of its files defines", []
    top = next(module for module in used.values() if "top" in module["attributes"])
    _check_ports(function, top["ports"])
    return "", defined


def _lines(files: Sequence[Path]) -> Iterator[_Line]:
    for path in (path for path in files if path.suffix.lower() in _SOURCES):
        start = Location(str(path), 1)
        yield start, f"// From {path.name!a}"
        yield from _expanded(path, files, 0)
        yield start, "`default_nettype wire"


def _expanded(path: Path, others: Sequence[Path], depth: int) -> Iterator[_Line]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for number, text in enumerate(lines, 1):
        place = Location(str(path), number)
        if include := _INCLUDE.match(text):
            named = (other for other in others if other.name == Path(include[1]).name)
            found = next(filter(Path.is_file, [path.parent / include[1], *named]), None)
            if found is None or depth > _MOST_NESTED:
                raise SourceError.at(place, f"cannot include '{include[1]}'")
            yield from _expanded(found, others, depth + 1)
        elif not _TIMESCALE.match(text):
            yield place, text


def _elaborated(function: RtlFunction, lines: Sequence[_Line]) -> tuple[list[str], dict[str, Any]]:
    """The names of all modules, and Yosys's netlist of those that the function uses."""
    parameters = "".join(f" -chparam {name} {value}" for name, value in function.parameters)
    script = [
        "read_verilog -sv -defer library.v",
        "tee -q -o modules.txt ls",
        f"hierarchy -top {function.module}{parameters}",
        "proc",
        "write_json netlist.json",
    ]
    with tempfile.TemporaryDirectory(prefix="ndpipe-") as name:
        folder = Path(name)
        (folder / "library.v").write_text("\n".join(text for _, text in lines), encoding="utf-8")
        try:
            tools.run("yosys", "-q", "-s", "-", input="\n".join(script), cwd=folder)
        except ToolError as error:
            raise _refusal(function, lines, str(error)) from None
        defined = re.findall(r"\\(\S+)", (folder / "modules.txt").read_text())
        return defined, json.loads((folder / "netlist.json").read_text())["modules"]


def _refusal(function: RtlFunction, lines: Sequence[_Line], message: str) -> SourceError:
    if (fault := _FAULT.search(message)) and 0 < int(fault[1]) <= len(lines):
        return SourceError.at(lines[int(fault[1]) - 1][0], f"Yosys cannot read this: {fault[2]}")
    why = message.rpartition("ERROR: ")[2].strip()
    return SourceError.at(function.location, f"Yosys cannot read '{function.module}': {why}")


def _check_ports(function: RtlFunction, ports: dict[str, Any]) -> None:
    stated = {port: SIGNALS[port.role] for port in function.controls}
    stated |= dict.fromkeys(function.inputs, "input") | {function.output: "output"}
    for port, direction in stated.items():
        actual = ports.get(port.name, {})
        if (actual.get("direction"), len(actual.get("bits", ()))) != (direction, port.width):
            what = f"'{function.module}' has no {direction} '{port.name}' of width {port.width}"
            raise SourceError.at(
                function.location, what, f"Its ports are {_listed(ports.items())}."
            )
    inputs = {name for name, port in ports.items() if port["direction"] == "input"}
    if unfed := inputs - {port.name for port in stated}:
        what = f"the INTERFACE lacks the input '{min(unfed)}' of '{function.module}'"
        raise SourceError.at(function.location, what)


def _listed(ports: Iterable[tuple[str, Any]]) -> str:
    return ", ".join(f"{port['direction']} {name} ({len(port['bits'])})" for name, port in ports)
