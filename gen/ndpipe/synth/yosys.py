"""Runs Yosys on a design, and reads what it made."""

from __future__ import annotations

import gzip
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ndpipe import cache, progress, tools
from ndpipe.errors import OptionError
from ndpipe.target import FAMILIES

# Latches are counted before mapping, which on some targets turns them into LUTs.
_SCRIPT = """
    read_verilog -sv design.v
    hierarchy -check -top {top}
    proc
    flatten
    opt_clean
    simplemap t:$*latch*
    tee -q -o latches.txt select -count t:$_DLATCH*
    {command}
    delete t:$scopeinfo
    blackbox =A:whitebox
    hierarchy -top {top} -purge_lib
    write_json netlist.json
"""
_CELLS, _NETLIST = "cells.json", "netlist.json.gz"
"""The files of a cached result. Their names are in its key, so a new form needs a new name."""


@dataclass(frozen=True)
class Cell:
    """A cell of the mapped netlist."""

    name: str
    """For a part of a memory: its instances and the memory, joined by dots, then numbers."""
    type: str
    parameters: Mapping[str, int | str]
    """Numbers as ints; text, and bits of which some are undefined, as strings."""


def synthesize(verilog: str, top: str, target: str) -> dict[str, Any]:
    """The content of `synth.json`."""
    folder = _mapped(verilog, top, target)
    counts = Counter(cell.type for cell in _read_cells(folder))

    def total(costs: Mapping[str, int]) -> int:
        return sum(cost * counts[kind] for kind, cost in costs.items())

    family = FAMILIES[target].cells
    return {
        "format": 1,
        "target": target,
        "luts": total(family.luts),
        "flip_flops": total(family.flip_flops),
        "block_rams": total(family.block_rams),
        "dsps": total(family.dsps),
        "latches": int((folder / "latches.txt").read_text().split()[0]),
        "cells": dict(sorted(counts.items())),
    }


def cells(verilog: str, top: str, target: str) -> list[Cell]:
    """Every cell of the flattened netlist that `synthesize` counts."""
    return _read_cells(_mapped(verilog, top, target))


def netlist(verilog: str, top: str, target: str) -> bytes:
    """The netlist that `synthesize` counts, as Yosys's JSON."""
    return gzip.decompress((_mapped(verilog, top, target) / _NETLIST).read_bytes())


def key(verilog: str, top: str, target: str) -> list[str]:
    """All that the netlist depends on."""
    return [tools.version("yosys"), _script(top, target), verilog]


def _script(top: str, target: str) -> str:
    from ndpipe.verilog import identifier  # it loads Amaranth, which not every command needs

    if target not in FAMILIES:
        raise OptionError(f"--target must be one of {', '.join(FAMILIES)}, not '{target}'")
    if identifier(top) != top:
        raise OptionError(f"'{top}' is not the name of a Verilog module")
    return _SCRIPT.format(top=top, command=FAMILIES[target].synthesis)


def _mapped(verilog: str, top: str, target: str) -> Path:
    def make(folder: Path) -> None:
        source, result = folder / "design.v", folder / "netlist.json"
        source.write_text(verilog, encoding="utf-8")
        with progress.task(f"Synthesizing {top} for {target}"):
            tools.run("yosys", "-q", "-s", "-", input=_script(top, target), cwd=folder)
            text = result.read_bytes()
            found = json.loads(text)["modules"][top]["cells"]
        rows = [(name, cell["type"], cell["parameters"]) for name, cell in found.items()]
        (folder / _CELLS).write_text(json.dumps(rows))
        (folder / _NETLIST).write_bytes(gzip.compress(text, compresslevel=1))
        source.unlink()
        result.unlink()

    return cache.cached("synth", [_CELLS, _NETLIST, *key(verilog, top, target)], make)


def _read_cells(folder: Path) -> list[Cell]:
    return [
        Cell(name, kind, {what: _parameter(value) for what, value in parameters.items()})
        for name, kind, parameters in json.loads((folder / _CELLS).read_bytes())
    ]


def _parameter(value: str) -> int | str:
    """Yosys writes numbers in binary, and adds a space to text that would look like one."""
    return int(value, 2) if value and not value.strip("01") else value.removesuffix(" ")
