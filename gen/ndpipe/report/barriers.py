"""What each barrier holds, and where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ndpipe.errors import Location
from ndpipe.ir import Head
from ndpipe.report.entries import Entry, by_line, place, site, where
from ndpipe.schedule.model import Link, Pipeline
from ndpipe.schedule.result import Schedule
from ndpipe.target.rams import BLOCK_RAM_BITS, BLOCK_RAM_DEPTH, storage_for


def barrier_entries(schedule: Schedule) -> list[Entry]:
    links = ((p, link) for p in schedule.pipelines() for link in p.links if link.barrier)
    entries = [_barrier(schedule, p, link) for p, link in links]
    return by_line(
        entries + [_merged_barrier(schedule, at) for at in schedule.kernel.merged_barriers]
    )


def _live(schedule: Schedule, links: Iterable[Link]) -> dict[str, int]:
    bits = Counter[str]()
    for op, mask in (pair for link in links for pair in link.values.items()):
        made_at = where(place(schedule, op.location))
        unnamed = op.field if isinstance(op, Head) else f"({op.mnemonic} at {made_at})"
        bits[op.name or unnamed] += mask.bit_count()
    return dict(bits)


def _barrier(schedule: Schedule, pipeline: Pipeline, link: Link) -> Entry:
    assert link.barrier is not None
    storage = storage_for(link.width, link.depth)
    shape = f"{link.depth} entries of {link.width} bits"
    reasons = {
        "none": "Every live value is recomputed or stored once a group, so it only counts.",
        "registers": f"{shape} are too few for a RAM.",
        "lut_ram": f"{shape} would waste a block RAM, which pays from "
        f"{BLOCK_RAM_DEPTH + 1} entries and {BLOCK_RAM_BITS} bits in all.",
        "block_ram": f"{shape} would cost too many LUTs.",
    }
    beside = [k for k in pipeline.links if k.per_group and k.source <= link.source < k.target]
    return {
        **site(schedule, link.barrier),
        "live": _live(schedule, [link]),
        "live_per_group": _live(schedule, beside),
        "width_bits": link.width,
        "depth": link.depth,
        "storage": storage,
        "block_rams": schedule.options.target.family.block_ram.blocks(link.width, link.depth),
        "reason": reasons[storage],
    }


def _merged_barrier(schedule: Schedule, location: Location) -> Entry:
    return {
        **place(schedule, location),
        "step": None,
        "inside": None,
        "live": {},
        "live_per_group": {},
        "width_bits": 0,
        "depth": 0,
        "storage": "none",
        "block_rams": 0,
        "reason": "The group is gathered there anyway, by a loop or by another barrier.",
    }
