"""From a design to a board's bitstream, through LiteX, Yosys, nextpnr and ecppack."""

# Migen and LiteX have no types.
# pyright: basic, reportOperatorIssue=false, reportAttributeAccessIssue=false

from __future__ import annotations

import importlib
import io
import json
import re
import tempfile
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litex.soc.cores.clock import ECP5PLL
from litex.soc.cores.uart import RS232PHY
from migen import ClockDomain

from ndpipe import cache, progress, tools
from ndpipe.board import system
from ndpipe.errors import Error, OptionError
from ndpipe.runtime.link import BAUD, udp_host
from ndpipe.runtime.manifest import Manifest
from ndpipe.runtime.system_map import SystemMap
from ndpipe.synth import DoesNotFit, nextpnr
from ndpipe.synth.placement import why_not
from ndpipe.target import DEVICES, RESOURCES
from ndpipe.target.boards import Board

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled

FORMAT = 1
SERIAL, USUAL_ADDRESS = "serial", "udp://192.168.1.50"
SEEDS = 4
_TOP, _CORE = "ndpipe_system", "the core"
_PACKAGES = {"BG256": "CABGA256", "BG381": "CABGA381", "BG554": "CABGA554", "BG756": "CABGA756"}


@dataclass(frozen=True)
class _System:
    files: Mapping[str, str]
    """Its Verilog, the contents of its memories, and its pins."""
    part: str
    """As in LFE5U-85F-6BG381C."""
    map: SystemMap


def choose_link(board: Board, link: str | None) -> str:
    """`serial`, or `udp://` and the address that the board is to have."""
    link = link or (SERIAL if board.serial else USUAL_ADDRESS)
    host = udp_host(link)
    if not (board.serial if host is None else board.ethernet is not None):
        kind, other = ("serial port", USUAL_ADDRESS) if host is None else ("Ethernet", SERIAL)
        raise OptionError(f"the {board.title} has no {kind}; use --link {other}")
    try:
        return SERIAL if host is None else f"udp://{IPv4Address(host)}"
    except ValueError:
        raise OptionError(f"--link needs an IPv4 address, as in {USUAL_ADDRESS}") from None


def build(
    compiled: Compiled, board: Board, link: str | None, seed: int = 1
) -> tuple[bytes, dict[str, Any]]:
    """The bitstream, and the content of board.json."""
    link = choose_link(board, link)
    system.check_design(compiled.manifest)
    if compiled.options.target.device is not DEVICES[board.device]:
        raise OptionError(f"the {board.title} has an {board.device}, so leave --device out")
    verilog = compiled.hardware().verilog
    with progress.task(f"Generating the system of the {board.title}"):
        made = _generate(compiled.manifest, verilog, board, link, compiled.options.clock)
    netlist, capacity = _synthesize(made, verilog, board), DEVICES[board.device].capacity
    missed: list[dict[str, Any]] = []
    for attempt in range(seed, seed + SEEDS):
        folder = _place(netlist, made, board, attempt)
        used = nextpnr.sites_used(folder)
        if not (folder / nextpnr.REPORT).exists() or any(used[r] > capacity[r] for r in RESOURCES):
            raise DoesNotFit(why_not(compiled, board.device, used))
        clocks = _clocks(folder, netlist)
        if all(clock["achieved"] >= clock["constraint"] for clock in clocks.values()):
            described = {
                "format": FORMAT,
                "board": board.name,
                "device": board.device,
                "link": link,
                "design_id": made.map.design_id,
                "clock_mhz": round(made.map.clock_mhz, 2),
                "fmax_mhz": round(clocks[_CORE]["achieved"], 2),
                "system_mhz": board.system_mhz,
                "memory_bytes": made.map.memory_bytes,
                "seed": attempt,
                "used": used,
                "capacity": dict(capacity),
            }
            return _pack(folder), described
        missed.append(clocks)
    raise Error(_too_slow(compiled.top, board, missed, seed + SEEDS))


def _clocks(placed: Path, netlist: Path) -> dict[str, Any]:
    """What each clock reached, by its net's name, or by `_CORE` for the core's."""
    nets = json.loads((netlist / "netlist.json").read_bytes())["modules"][_TOP]["netnames"]
    # nextpnr knows a net by any one of its names.
    core = {name for name, net in nets.items() if net["bits"] == nets["core_clk"]["bits"]}
    clocks = json.loads((placed / nextpnr.REPORT).read_bytes())["fmax"]
    named = ((name.removeprefix("$glbnet$"), clock) for name, clock in clocks.items())
    return {_CORE if name in core else name: clock for name, clock in named}


def _too_slow(top: str, board: Board, missed: list[dict[str, Any]], next_seed: int) -> str:
    def share(clocks: dict[str, Any]) -> float:
        return min(clock["achieved"] / clock["constraint"] for clock in clocks.values())

    best = max(missed, key=share)
    name, worst = min(best.items(), key=lambda each: each[1]["achieved"] / each[1]["constraint"])
    whose = top if name == _CORE else f"the system around {top} ({name})"
    lower = (
        f"Build with --clock={int(0.95 * worst['achieved']) // 5 * 5}" if name == _CORE else None
    )
    return (
        f"{whose} misses its clock on the {board.title}: the best of {len(missed)} placements "
        f"reaches {worst['achieved']:.1f} of {worst['constraint']:.1f} MHz\n"
        f"{lower or 'Make the design smaller, as with --budget'}, or try --seed={next_seed}."
    )


def _generate(manifest: Manifest, verilog: str, board: Board, link: str, clock: float) -> _System:
    with system.quietly(), redirect_stdout(io.StringIO()), tempfile.TemporaryDirectory() as folder:
        target = importlib.import_module(f"litex_boards.targets.{board.litex}")
        soc = target.BaseSoC(
            sys_clk_freq=int(board.system_mhz * 1e6),
            with_led_chaser=False,
            **system.WITHOUT_CPU,
            **board.arguments,
        )
        signal, clock = _add_clock(soc, clock)
        soc.accelerator = system.Accelerator(soc, manifest, signal, masks=board.dram.masks)
        _add_link(soc, board, link)
        described = system.finish(soc, manifest, verilog, board.name, clock)
        soc.platform.build(soc, build_dir=folder, build_name=_TOP, run=False)
        kept = [path for path in Path(folder).iterdir() if path.suffix in (".v", ".init", ".lpf")]
        files = {path.name: path.read_text() for path in sorted(kept)}
    # The comments hold the date, and with it no placement would be found in the cache.
    files[f"{_TOP}.v"] = re.sub(r"//.*", "", files[f"{_TOP}.v"])
    return _System(files, soc.platform.device, described)


def _add_clock(soc: Any, clock_mhz: float) -> tuple[Any, float]:
    """The core has a PLL of its own. Returns its clock, and the frequency that it comes to."""
    soc.core_pll = pll = ECP5PLL()
    domain = ClockDomain("core_pll", reset_less=True)
    pll.register_clkin(soc.crg.pll.clkin, soc.crg.pll.clkin_freq)
    try:
        pll.create_clkout(domain, clock_mhz * 1e6, with_reset=False)
        outputs = dict(pll.clkouts)
        reached = pll.compute_config()["clko0_freq"]
        pll.clkouts = outputs  # it has added one for feedback, and will do so again
        return domain.clk, reached / 1e6
    except (ValueError, AssertionError):
        raise OptionError(
            f"the board's PLL cannot make {clock_mhz:g} MHz; give --clock a multiple of 5, to 400"
        ) from None


def _add_link(soc: Any, board: Board, link: str) -> None:
    platform, host = soc.platform, udp_host(link)
    if host is None:
        system.add_serial_link(soc, RS232PHY(platform.request("serial"), soc.sys_clk_freq, BAUD))
        return
    from liteeth.phy.ecp5rgmii import LiteEthPHYRGMII

    phy = LiteEthPHYRGMII(
        platform.request("eth_clocks", 0), platform.request("eth", 0), **board.ethernet or {}
    )
    system.add_udp_link(soc, phy, int(IPv4Address(host)))
    platform.add_period_constraint(phy.crg.cd_eth_rx.clk, 1e9 / phy.rx_clk_freq)


def _synthesize(made: _System, verilog: str, board: Board) -> Path:
    family = DEVICES[board.device].family
    script = f"read_verilog {_TOP}.v core.v\nhierarchy -top {_TOP}\n{family.synthesis}\n"
    script += "delete t:$scopeinfo\nblackbox =A:whitebox\nwrite_json netlist.json\n"
    files = {**made.files, "core.v": verilog}

    def make(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        with progress.task(f"Synthesizing the system of the {board.title}"):
            tools.run("yosys", "-q", "-s", "-", input=script, cwd=folder)

    return cache.cached("system", [tools.version("yosys"), script, *files.values()], make)


def _place(netlist: Path, made: _System, board: Board, seed: int) -> Path:
    _, _, grade = made.part.rpartition("-")
    arguments = [
        DEVICES[board.device].flag,
        *("--speed", grade[0], "--package", _PACKAGES[grade[1:6]], "--seed", str(seed)),
        *("--lpf", "pins.lpf", "--textcfg", "system.config", *nextpnr.PLACER),
    ]

    def make(folder: Path) -> None:
        (folder / "pins.lpf").write_text(made.files[f"{_TOP}.lpf"])
        task = f"Placing and routing on the {board.title}, with seed {seed}"
        nextpnr.run(
            "nextpnr-ecp5", folder, (netlist / "netlist.json").read_bytes(), arguments, task
        )

    return cache.cached(
        "placement", [tools.version("nextpnr-ecp5"), netlist.name, *arguments], make
    )


def _pack(placed: Path) -> bytes:
    def make(folder: Path) -> None:
        (folder / "system.config").write_bytes((placed / "system.config").read_bytes())
        with progress.task("Packing the bitstream"):
            tools.run("ecppack", "--compress", "system.config", "system.bit", cwd=folder)
        (folder / "system.config").unlink()

    folder = cache.cached("bitstream", [tools.version("ecppack"), placed.name], make)
    return (folder / "system.bit").read_bytes()
