"""Moves the accesses of a loop's narrow cells to those of a wider one, so that they share its RAM.

A flag alone would take four bits of LUT RAM for each slot, or a whole block.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from ndpipe.ir import Cell, Keep, Op, Recall, Resume
from ndpipe.schedule.model import Pipeline
from ndpipe.target import BlockRam

_Place = tuple[int, int]
"""A segment and a stage."""

_FOR_A_STAGE, _FOR_A_LINK = 0.5, 20
"""In LUTs: the price of carrying a bit."""


@dataclass(eq=False)
class _Ram:
    """Entry writes it, or the exit reads it, where it has no place for that."""

    kind: Hashable
    words: int
    read: _Place | None
    written: _Place | None
    width: int = 0
    accesses: list[Op] = field(default_factory=list[Op])


def pack_cells(p: Pipeline, words: Callable[[Cell], int], block: BlockRam) -> None:
    """Reads only move to earlier places, and writes to later ones. `words` is 0 for a register."""
    rams = sorted(_rams(p, words), key=lambda ram: ram.width)
    waiters: dict[Op, list[Op]] = defaultdict(list)
    for op in p.timing:
        for earlier in p.after.get(op, ()):
            waiters[earlier].append(op)

    def added(guest: _Ram, host: _Ram) -> float:
        ways = _carrying(p, host.read, guest.read) + _carrying(p, guest.written, host.written)
        alone = sum(block.price(ram.width, ram.words) for ram in (guest, host))
        return block.price(guest.width + host.width, host.words) - alone + guest.width * ways

    for k, guest in enumerate(rams):
        hosts = [host for host in rams[k + 1 :] if _may_join(p, guest, host, waiters)]
        host = min(hosts, key=lambda host: added(guest, host), default=None)
        if host and added(guest, host) < 0:
            host.width += guest.width
            host.accesses += guest.accesses
            for op in guest.accesses:
                place = host.read if isinstance(op, Recall) else host.written
                assert place is not None
                p.segment[op], p.stage[op] = place
    for segment in p.segments:
        segment.ops.clear()
    for op in p.timing:
        p.segments[p.segment[op]].ops.append(op)


def _rams(p: Pipeline, words: Callable[[Cell], int]) -> list[_Ram]:
    accesses: dict[Cell, list[Keep | Recall]] = defaultdict(list)
    for op in p.timing:
        if isinstance(op, Keep | Recall) and op.cell.distance == 1 and words(op.cell) > 2:
            accesses[op.cell].append(op)
    rams: dict[Hashable, _Ram] = {}
    for cell, ops in accesses.items():
        places = {type(op): (p.segment[op], p.stage[op]) for op in ops}
        ports = frozenset((type(op), op.address, isinstance(op, Keep) and op.enable) for op in ops)
        kind = cell.per_group, cell.doubles, ports
        shape = kind, words(cell), places.get(Recall), places.get(Keep)
        ram = rams.setdefault(shape, _Ram(*shape))
        ram.width += cell.width
        ram.accesses += ops
    return [*rams.values()]


def _may_join(p: Pipeline, guest: _Ram, host: _Ram, waiters: dict[Op, list[Op]]) -> bool:
    if (guest.kind, guest.words) != (host.kind, host.words):
        return False
    if (host.read or ()) > (guest.read or ()) or (host.written or ()) < (guest.written or ()):
        return False
    if guest.read and guest.written:
        # The spacing that protects the host's recurrence protects the guest's, unless it is only
        # kept when the host changes.
        places = filter(None, (guest.read, guest.written, host.read, host.written))
        if {segment for segment, _ in places} != {guest.read[0]}:
            return False
        if p.segments[guest.read[0]].changes:
            return False
    reads = (op for op in guest.accesses if isinstance(op, Recall))
    later = (each for op in guest.accesses if isinstance(op, Keep) for each in waiters[op])
    return not any(map(p.after.get, reads)) and all(
        isinstance(op, Resume) and (host.written or ()) <= (p.segment[op], p.stage[op])
        for op in later
    )


def _carrying(p: Pipeline, start: _Place | None, end: _Place | None) -> float:
    """The price of taking a bit from one place to a later one."""
    if not (start and end):
        return 0
    stages = sum(segment.depth for segment in p.segments[start[0] : end[0]]) + end[1] - start[1]
    return _FOR_A_STAGE * stages + _FOR_A_LINK * (end[0] - start[0])
