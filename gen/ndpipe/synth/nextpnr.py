"""Runs nextpnr on Yosys's netlist, and reads its report."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from ndpipe import cache, progress, tools
from ndpipe.errors import ToolError
from ndpipe.synth import yosys
from ndpipe.synth.settings import Placing
from ndpipe.target import DEVICES

# The default placer scatters RAM blocks and DSPs far from the registers that they feed.
PLACER = ("--timing-allow-fail", "--placer", "static")
FLAGS = ("--out-of-context", *PLACER)

_NETLIST, REPORT, _LOG = "netlist.json", "report.json", "nextpnr.log"
_SITES = {
    "luts": "TRELLIS_COMB",
    "flip_flops": "TRELLIS_FF",
    "block_rams": "DP16KD",
    "dsps": "MULT18X18D",
}
_USE = re.compile(r"^Info:\s+(\w+):\s+(\d+)/\s*\d+\s+\d+%$", re.MULTILINE)
_NO_ROOM = re.compile(
    r"^ERROR: (Unable to (place cell|find legal placement)|Failed to expand region)", re.MULTILINE
)
_LINES_OF_FAILURE = 10
_ENDLESS = b"Info: iter=1000 "
"""The static placer settles within 600 iterations, or never, as when DSPs stay in one spot."""
_SILENT_MINUTES = 10
"""The router reports every 1,000 arcs. Where it does finish, those take up to four minutes."""


@dataclass(frozen=True)
class Timing:
    fmax_mhz: float
    path: list[dict[str, Any]]
    """The steps of the slowest path from register to register, as nextpnr reports them."""
    placer: str


@dataclass(frozen=True)
class Outcome:
    used: dict[str, int]
    """Of each resource, after packing. That adds LUTs, at the ends of carry chains."""
    timing: Timing | None
    """None if the placer found no room."""


def place_and_route(verilog: str, top: str, placing: Placing, clock: float) -> Outcome:
    """`clock` is the frequency to aim for, in MHz."""
    device = DEVICES[placing.device]
    family, program = device.family.name, device.family.placer
    arguments = [
        device.flag,
        *("--speed", str(placing.speed_grade), "--seed", str(placing.seed)),
        *("--freq", f"{clock:g}", *FLAGS),
    ]

    def make(folder: Path) -> None:
        task = f"Placing and routing {top} on the {placing.device}"
        run(program, folder, yosys.netlist(verilog, top, family), arguments, task)

    # Only nextpnr's own files are kept, so the key needs nothing of the code that reads them.
    key = [tools.version(program), *arguments, *yosys.key(verilog, top, family)]
    return _read(cache.cached("placement", key, make))


def run(program: str, folder: Path, netlist: bytes, arguments: list[str], task: str) -> None:
    """Leaves the log in `folder`, and the report too unless the placer found no room."""
    files = ("--json", _NETLIST, "--report", REPORT, "--log", _LOG, "--quiet")
    (folder / _NETLIST).write_bytes(netlist)

    def attempt(words: list[str]) -> CompletedProcess[str]:
        (folder / _LOG).unlink(missing_ok=True)
        watch = _Watch(program, folder / _LOG)
        return tools.run(program, *words, *files, cwd=folder, check=False, watch=watch)

    with progress.task(task):
        _prepare(program)
        try:
            result = attempt(arguments)
        except _Unsettled:
            result = attempt(["heap" if word == "static" else word for word in arguments])
    (folder / _NETLIST).unlink()
    if result.returncode and not _NO_ROOM.search(result.stderr):
        said = result.stderr.strip().splitlines()[-_LINES_OF_FAILURE:]
        raise ToolError("\n".join([f"{program} ended with status {result.returncode}", *said]))


class _Unsettled(Exception):
    """Of the static placer."""


class _Watch:
    """Neither the placer nor the router ever gives up, so this reads their log each second."""

    def __init__(self, program: str, log: Path) -> None:
        self._program, self._log = program, log
        self._length = self._silent = 0

    def __call__(self) -> None:
        text = self._log.read_bytes() if self._log.exists() else b""
        self._silent = self._silent + 1 if len(text) == self._length else 0
        self._length = len(text)
        if _ENDLESS in text:
            raise _Unsettled
        if self._silent > 60 * _SILENT_MINUTES:
            raise ToolError(
                f"{self._program} has made no progress for {_SILENT_MINUTES} minutes, as happens "
                "where wires are congested; try another --seed, or a smaller --budget"
            )


def _prepare(program: str) -> None:
    """The WebAssembly build compiles itself at first use, into a file that it does not lock."""

    def first_use(folder: Path) -> None:
        tools.run(program, "--version")

    cache.cached("placement", [tools.version(program)], first_use)


def sites_used(folder: Path) -> dict[str, int]:
    sites = dict(_USE.findall((folder / _LOG).read_text(errors="replace")))
    return {resource: int(sites[site]) for resource, site in _SITES.items()}


def _read(folder: Path) -> Outcome:
    used = sites_used(folder)
    if not (folder / REPORT).exists():
        return Outcome(used, None)
    report = json.loads((folder / REPORT).read_bytes())
    ((clock, frequency),) = report["fmax"].items()
    edge = f"posedge {clock}"
    path = next(p["path"] for p in report["critical_paths"] if p["from"] == p["to"] == edge)
    placer = "static" if b"Running Static placer" in (folder / _LOG).read_bytes() else "heap"
    return Outcome(used, Timing(frequency["achieved"], path, placer))
