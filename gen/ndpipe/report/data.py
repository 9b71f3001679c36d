"""report.json: what was built for each kernel, by source line."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ndpipe.errors import Location
from ndpipe.frontend.program import Program
from ndpipe.hw.fifo import BLOCK_RAM_BITS, BLOCK_RAM_DEPTH, storage_for
from ndpipe.hw.loop import TURNAROUND
from ndpipe.ir.ops import ACCESSES, TRANSFERS, Kind, Memory, Op
from ndpipe.passes.channels import Route
from ndpipe.report.loops import line_of, loop_entry
from ndpipe.schedule.model import Link, Pipeline
from ndpipe.schedule.result import Schedule

FORMAT = 1
Entry = dict[str, Any]


def report(program: Program, schedules: Sequence[Schedule], routes: Sequence[Route]) -> Entry:
    """An autorun kernel's first copy stands for them all."""
    first = {s.kernel.signature.name: s for s in reversed(schedules)}
    kernels = {
        name: _kernel(first[name]) | {"compute_units": signature.compute_units}
        for name, signature in program.kernels.items()
    }
    return {
        "format": FORMAT,
        "kernels": kernels,
        "channels": [_channel(r, schedules) for r in routes],
    }


def _channel(route: Route, schedules: Sequence[Schedule]) -> Entry:
    users = {
        unit.kind: schedule.kernel.signature.name
        for schedule in schedules
        for unit in schedule.units
        if unit.kind in TRANSFERS and unit.sites[0].detail.channel == route.name
    }
    return {
        "name": route.name,
        "line": route.channel.location.line,
        "bytes": route.channel.size,
        "depth": route.channel.depth,
        "writer": users.get(Kind.SEND),
        "reader": users.get(Kind.RECEIVE),
        "port": route.port,
    }


def _kernel(schedule: Schedule) -> Entry:
    kernel, top, groups = schedule.kernel, schedule.top, schedule.sizes.groups
    signature = kernel.signature
    items = 1 if kernel.single else top.capacity(0, len(top.segments))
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
        "loops": _by_line(
            loop_entry(schedule, op) for op in schedule.bodies if not op.detail.hints.restarts
        ),
        "barriers": _by_line(barriers),
        "memories": _by_line(_memories(schedule)),
        "accesses": _by_line(_access(schedule, op) for op in schedule.ops if op.kind in ACCESSES),
    }


def _by_line(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry["line"])


def _depth(schedule: Schedule, pipeline: Pipeline) -> int:
    """Typical cycles through a region if each loop runs once and nothing waits for its group."""
    return pipeline.latency(loops=lambda op: _depth(schedule, schedule.bodies[op]) + TURNAROUND)


def _live(links: Iterable[Link]) -> dict[str, int]:
    bits = Counter[str]()
    for op, mask in (pair for link in links for pair in link.values.items()):
        unnamed = (
            op.detail if op.kind is Kind.HEAD else f"({op.kind} at line {line_of(op.location)})"
        )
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
        "line": line_of(link.barrier.location),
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
        "line": line_of(op.location),
        "kind": "atomic" if access.atomic else str(op.kind),
        "space": memory.space.name.lower() if memory else "global",
        "targets": [memory.name] if memory else sorted(access.buffers or ()),
        "bytes": access.bytes,
        "elements": access.lanes,
        "unit": ("arbitrated" if stalls else "stall_free")
        if memory
        else "atomic"
        if access.atomic
        else "burst",
    }
