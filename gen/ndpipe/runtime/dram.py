"""Starts and tests a board's DRAM through its link, as LiteX's BIOS would on a CPU."""

from __future__ import annotations

import random
from itertools import groupby

from ndpipe.errors import RunError
from ndpipe.runtime.link import Link
from ndpipe.runtime.system_map import Levelling, SystemMap

_PATTERN_BYTES = 256


def start(link: Link, system: SystemMap) -> None:
    for address, value, microseconds in system.dram_start:
        link.write32(address, value)
        if microseconds:
            link.flush()
            link.wire.pause(microseconds / 1e6)
    pattern = random.Random(1).randbytes(_PATTERN_BYTES)
    if system.levelling:
        link.write(system.memory, pattern)
        _level_reads(link, system.levelling, system.memory, pattern)
    _test(link, system, pattern)


def _level_reads(link: Link, phy: Levelling, address: int, pattern: bytes) -> None:
    """Puts each lane in the middle of its longest run of delays at which reads are right."""
    settings = [(slip, delay) for slip in range(phy.bitslips) for delay in range(phy.delays)]
    good: list[set[tuple[int, int]]] = [set() for _ in range(phy.lanes)]
    for setting in settings:
        _shift(link, phy, (1 << phy.lanes) - 1, *setting)
        link.write32(phy.clear_bursts, 1)
        data, seen = link.read(address, len(pattern) // 4), link.read32(phy.seen_bursts)
        for lane in range(phy.lanes):
            if seen >> lane & 1 and data[lane :: phy.lanes] == pattern[lane :: phy.lanes]:
                good[lane].add(setting)
    for lane, working in enumerate(good):
        runs = groupby(settings, key=lambda setting: (setting[0], setting in working))
        windows = [list(run) for (_, works), run in runs if works]
        if not windows:
            raise RunError(
                f"the DRAM of the board at {link.wire.name} cannot be read: no delay suits its "
                f"byte lane {lane}"
            )
        widest = max(windows, key=len)
        _shift(link, phy, 1 << lane, *widest[len(widest) // 2])


def _shift(link: Link, phy: Levelling, lanes: int, bitslip: int, delay: int) -> None:
    link.write32(phy.select, lanes)
    steps = [phy.reset_bitslip, *[phy.next_bitslip] * bitslip]
    for register in [*steps, phy.reset_delay, *[phy.next_delay] * delay]:
        link.write32(register, 1)
    # Selecting a lane pauses its strobe logic, and all lanes must resume together.
    link.write32(phy.select, (1 << phy.lanes) - 1)
    link.write32(phy.select, 0)


def _test(link: Link, system: SystemMap, pattern: bytes) -> None:
    """Every data line takes both values, and every address line leads to a word of its own."""
    lines = range(len(pattern).bit_length() - 1, system.memory_bytes.bit_length() - 1)
    written = {0: pattern} | {
        1 << line: (0xA5000000 + line).to_bytes(4, "little") for line in lines
    }
    for offset, data in written.items():
        link.write(system.memory + offset, data)
    for offset, data in written.items():
        if link.read(system.memory + offset, len(data) // 4) != data:
            raise RunError(
                f"the DRAM of the board at {link.wire.name} fails its test at offset {offset:#x}\n"
                f"Check that it is a {system.board}, with the memory chip that LiteX expects."
            )
