"""The boards that `ndpipe bitstream` knows, which boards.toml lists."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Dram:
    module: str
    """Its class in `litedram.modules`."""
    bits: int
    mib: int
    masks: bool = True
    """Whether its data mask pins are connected."""


@dataclass(frozen=True, kw_only=True)
class Board:
    name: str
    title: str
    device: str
    litex: str
    """Its module in `litex_boards.targets`, whose `BaseSoC` makes the clocks and the DRAM."""
    arguments: dict[str, Any] = field(default_factory=dict[str, Any])
    """For that `BaseSoC`."""
    system_mhz: float
    """The clock of the DRAM's controller and of the link."""
    clock_mhz: float = 100
    """The core's, unless `--clock` gives another."""
    dram: Dram
    bus_bits: int
    latency: int
    """The core's cycles from a read's address to its first beat, on an idle DRAM."""
    serial: bool = False
    ethernet: dict[str, Any] | None = None
    """The arguments of its RGMII PHY, if it has one."""
    loader: str
    """Its name for openFPGALoader."""


def _read() -> dict[str, Board]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    boards: dict[str, Board] = {}
    for name, entry in entries.items():
        values = entries[entry.pop("like")] | entry if "like" in entry else entry
        boards[name] = Board(name=name, **{**values, "dram": Dram(**values["dram"])})
    return boards


BOARDS = _read()


def board_named(name: str) -> Board | None:
    return BOARDS.get(name.lower().replace("_", "-"))
