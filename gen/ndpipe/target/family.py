"""The FPGA families and their devices, as the files in families/ describe them."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ndpipe.errors import OptionError
from ndpipe.target.delays import Delays
from ndpipe.target.rams import BlockRam
from ndpipe.wording import suggest

RESOURCES = {"luts": "LUTs", "flip_flops": "flip-flops", "block_rams": "block RAMs", "dsps": "DSPs"}


@dataclass(frozen=True)
class Dsp:
    """The multiplier of one DSP block."""

    a_bits: int
    b_bits: int
    unsigned: bool
    """Whether it can take two unsigned factors of its full widths."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Each resource maps a type of Yosys cell to how many units of it one such cell takes."""

    luts: Mapping[str, int]
    flip_flops: Mapping[str, int]
    block_rams: Mapping[str, int]
    dsps: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    """As `--target` takes it."""
    title: str
    default_device: str
    delays: Delays
    dsp: Dsp
    block_ram: BlockRam
    ram_attributes: Mapping[str, str]
    """What the vendor's tool must be told in place of a `ram_style`. A key is its value, and then
    `_rom`, `_ram`, or `_unchecked` for a RAM whose reads of a word being written do not matter."""
    synthesis: str
    """The Yosys commands that map a design to it."""
    cells: Cells
    placer: str = ""
    """The nextpnr program for it, if there is one."""

    def __repr__(self) -> str:
        return f"Family({self.name!r})"


@dataclass(frozen=True, eq=False)
class Device:
    name: str
    family: Family
    capacity: Mapping[str, int]
    """Of each resource."""
    flag: str = ""
    """Selects it in the family's placer."""
    speed_grades: Sequence[int] = ()
    """Of one that can be placed: from the slowest."""


def _load(path: Path) -> list[Device]:
    content: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8"))
    devices, ram = content.pop("devices"), content["block_ram"]
    content |= {
        "delays": Delays.load(content["delays"], content.pop("lut_inputs")),
        "cells": Cells(**content["cells"]),
        "dsp": Dsp(**content["dsp"]),
        "block_ram": BlockRam(**ram | {"shapes": tuple(map(tuple, ram["shapes"]))}),
    }
    family = Family(path.stem, **content)
    return [
        Device(name, family, {what: each.pop(what) for what in RESOURCES}, **each)
        for name, each in devices.items()
    ]


_FILES = sorted(Path(__file__).with_name("families").glob("*.toml"))
DEVICES = {device.name: device for path in _FILES for device in _load(path)}
FAMILIES = {device.family.name: device.family for device in DEVICES.values()}
DEFAULT_DEVICE = DEVICES[FAMILIES["ecp5"].default_device]


def device_named(name: object) -> Device:
    """Vendors write the names in either case."""
    if isinstance(name, str) and name.upper() in DEVICES:
        return DEVICES[name.upper()]
    raise OptionError(f"--device must be one of {', '.join(DEVICES)}, not {name!r}")


def device_for(target: str, asked: str | None) -> Device:
    """The device that was asked for, which must be of this family, or else the family's default."""
    if target not in list(FAMILIES):
        raise OptionError(f"unknown target {target!r}; {suggest(target, FAMILIES)}")
    device = device_named(asked or FAMILIES[target].default_device)
    if device.family.name != target:
        raise OptionError(f"the {device.name} is of --target {device.family.name}, not {target}")
    return device
