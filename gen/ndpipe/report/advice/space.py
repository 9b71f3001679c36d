"""Changes that save block RAM."""

from __future__ import annotations

from collections.abc import Iterator

from ndpipe.frontend.llvm import Space
from ndpipe.hw.memory.bus import IN_FLIGHT
from ndpipe.report.advice.trial import Change, Rebuild
from ndpipe.report.barriers import barrier_entries
from ndpipe.report.entries import Entry, place
from ndpipe.report.memories import memory_entries, scratch_entry
from ndpipe.schedule.cells import cell_rams
from ndpipe.schedule.result import Schedule

_FEWEST_SAVED = 1
_FEWEST_SPILLED = 8
"""Blocks that spilling must save to be worth its cost in speed."""


def space_advice(schedule: Schedule, rebuild: Rebuild) -> Iterator[Entry]:
    held, change = _blocks(schedule), Change.of(schedule)
    if (schedule.sizes.groups or 1) > 1 and held > _FEWEST_SAVED:
        changed = rebuild(change.attributes(groups_in_flight=1))
        if changed and held - (left := _blocks(changed)) >= _FEWEST_SAVED:
            words = "build with `--groups-in-flight=1`"
            cost = "each group then waits for the last to finish"
            yield _entry(schedule, "groups-in-flight", words, cost, held, left)
    private = any(memory.space is Space.PRIVATE for memory in schedule.memories)
    if private and held > _FEWEST_SPILLED:
        changed = rebuild(change.flags(private_memory="global"))
        if changed and (area := scratch_entry(changed)):
            left = _blocks(changed) + _queue_blocks(changed) - _queue_blocks(schedule)
            words = "build with `--private-memory=global`"
            cost = (
                f"the host then allocates {area['bytes']:,} bytes ({area['slots']} slots of "
                f"{area['bytes_per_item']:,}), and DRAM is several times slower"
            )
            if held - left >= _FEWEST_SPILLED:
                yield _entry(schedule, "private-memory", words, cost, held, left)


def _blocks(schedule: Schedule) -> int:
    """Those of the barriers and variables."""
    entries = barrier_entries(schedule) + memory_entries(schedule)
    return schedule.kernel.signature.compute_units * sum(entry["block_rams"] for entry in entries)


def _queue_blocks(schedule: Schedule) -> int:
    """Those that hold work in flight: in load-store units, beside them, and in loops."""
    links = (link for p in schedule.pipelines() for link in p.links if not link.barrier)
    cells = (ram for op in schedule.loops for ram in cell_rams(schedule, op))
    shapes = [(each.width, each.depth) for each in (*links, *cells)]
    ports = sum(unit.reads + unit.writes for unit in schedule.units)
    shapes += [(schedule.options.bus_bits, IN_FLIGHT)] * ports
    blocks = (schedule.options.target.family.block_ram.blocks(*shape) for shape in shapes)
    return schedule.kernel.signature.compute_units * sum(blocks)


def _entry(schedule: Schedule, kind: str, words: str, cost: str, before: int, after: int) -> Entry:
    return {
        "kind": kind,
        **place(schedule, schedule.kernel.signature.location),
        "change": words,
        "effect": f"saves {before - after} of the {before} block RAMs that barriers and variables "
        f"take; {cost}",
        "measure": "block_rams",
        "before": before,
        "after": after,
    }
