"""report.json: what was built for each kernel, by source line."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ndpipe.errors import Location
from ndpipe.hw.fifo import BLOCK_RAM_BITS, BLOCK_RAM_DEPTH, storage_for
from ndpipe.hw.loop import TURNAROUND
from ndpipe.ir.ops import ACCESSES, Kind, Loop, Memory, Op
from ndpipe.schedule.cells import cell_rams
from ndpipe.schedule.model import Link, Pipeline, Schedule
from ndpipe.schedule.pipelines import recurrence

FORMAT = 1
Entry = dict[str, Any]


def report(schedules: Sequence[Schedule]) -> Entry:
    return {"format": FORMAT, "kernels": {s.kernel.signature.name: _kernel(s) for s in schedules}}


def _kernel(schedule: Schedule) -> Entry:
    kernel, top, groups = schedule.kernel, schedule.top, schedule.sizes.groups
    signature = kernel.signature
    items = 1 if signature.kind == "task" else top.capacity(0, len(top.segments))
    if groups and kernel.group_items:
        items = min(items, groups * kernel.group_items)
    issues = kernel.group_items if signature.reqd_work_group_size else None
    barriers = [_barrier(p, link) for p in schedule.pipelines() for link in p.links if link.barrier]
    barriers += map(_merged_barrier, kernel.merged_barriers)
    return {
        "kind": signature.kind,
        "simd": signature.simd,
        "compute_units": signature.compute_units,
        "depth": _depth(schedule, top),
        "issues_per_group": issues,
        "work_items_in_flight": items * signature.simd,
        "groups_in_flight": groups or math.ceil(items / (issues or 1)),
        "loops": _by_line(_loop(schedule, op) for op in schedule.bodies),
        "barriers": _by_line(barriers),
        "memories": _by_line(_memories(schedule)),
        "accesses": _by_line(_access(schedule, op) for op in schedule.ops if op.kind in ACCESSES),
    }


def _by_line(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry["line"])


def _line(location: Location | None) -> int:
    return location.line if location else 0


def _depth(schedule: Schedule, pipeline: Pipeline) -> int:
    """Typical cycles through a region if each loop runs once and nothing waits for its group."""
    return pipeline.latency(loops=lambda op: _depth(schedule, schedule.bodies[op]) + TURNAROUND)


def _loop(schedule: Schedule, op: Op) -> Entry:
    loop: Loop = op.detail
    body, slots = schedule.bodies[op], schedule.sizes.slots[loop.number]
    if loop.grouped:
        cycles, ii = body.latency() + TURNAROUND, 1
        reason = f"It holds a barrier, so whole groups take turns, {slots} at a time."
    else:
        cycles = recurrence(body)
        ii = math.ceil(cycles / slots)
        sharing = f"{slots} slots let others fill them" if slots > 1 else "nothing else fills them"
        reason = f"An iteration needs {cycles} cycles before the next, and {sharing}."
    return {
        "line": _line(op.location),
        "ii": ii,
        "reason": reason,
        "recurrence": cycles,
        "slots": slots,
        "ram_bits": sum(ram.width * ram.depth for ram in cell_rams(schedule, op)),
    }


def _live(links: Iterable[Link]) -> dict[str, int]:
    bits = Counter[str]()
    for op, mask in (pair for link in links for pair in link.values.items()):
        unnamed = op.detail if op.kind is Kind.HEAD else f"({op.kind} at line {_line(op.location)})"
        bits[op.name or unnamed] += mask.bit_count()
    return dict(bits)


def _barrier(pipeline: Pipeline, link: Link) -> Entry:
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
        "line": _line(link.barrier.location),
        "live": _live([link]),
        "live_per_group": _live(beside),
        "width_bits": link.width,
        "depth": link.depth,
        "storage": storage,
        "reason": reasons[storage],
    }


def _merged_barrier(location: Location) -> Entry:
    return {
        "line": location.line,
        "live": {},
        "live_per_group": {},
        "width_bits": 0,
        "depth": 0,
        "storage": "none",
        "reason": "The group is gathered there anyway, by a loop or by another barrier.",
    }


def _memories(schedule: Schedule) -> Iterable[Entry]:
    """The SIMD lanes' RAMs for one private array are one entry."""
    lanes: dict[int, list[Memory]] = {}
    for memory in schedule.memories:
        lanes.setdefault(memory.number, []).append(memory)
    for memory, *others in lanes.values():
        plan, copies = schedule.memories[memory].plan, schedule.copies_of(memory)
        yield {
            "name": memory.name,
            "line": memory.location.line,
            "space": memory.space.name.lower(),
            "bytes": memory.size,
            "copies": copies * (1 + len(others)),
            "word_bytes": plan.word,
            "banks": plan.banks,
            "replicas": plan.replicas,
            "ram_bits": sum(schedule.memories[m].plan.ram_bits(copies) for m in (memory, *others)),
            "reason": plan.reason,
        }


def _access(schedule: Schedule, op: Op) -> Entry:
    access, memory = op.detail, op.detail.memory
    stalls = any(op in p.timing and p.timing[op].varies for p in schedule.pipelines())
    return {
        "line": _line(op.location),
        "kind": str(op.kind),
        "space": memory.space.name.lower() if memory else "global",
        "targets": [memory.name] if memory else sorted(access.buffers or ()),
        "bytes": access.bytes,
        "elements": access.lanes,
        "unit": ("arbitrated" if stalls else "stall_free") if memory else "burst",
    }
