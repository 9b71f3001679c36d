"""Each loop's initiation interval, and the dependences that it carries."""

from __future__ import annotations

from typing import Any

from ndpipe.errors import Location
from ndpipe.ir.ops import TRANSFERS, Op
from ndpipe.schedule.cells import cell_rams
from ndpipe.schedule.constraints import Dependence, Remedy
from ndpipe.schedule.pace import Pace
from ndpipe.schedule.result import Schedule


def line_of(location: Location | None) -> int:
    return location.line if location else 0


def loop_entry(schedule: Schedule, op: Op) -> dict[str, Any]:
    pace = schedule.paces[op]
    ii, reason = pace.ii
    if (pace.loop.hints.ii or 0) > ii and not pace.loop.grouped:
        ii, reason = pace.loop.hints.ii, "`#pragma ii` asks for it"
    found = schedule.constraints.dependences.get(pace.loop.number, [])
    dependences = {str(entry): entry for entry in (_dependence(pace, d) for d in found)}
    return {
        "line": line_of(op.location),
        "ii": ii,
        "reason": f"{reason[0].upper()}{reason[1:]}.",
        "recurrence": pace.alone.cycles,
        "slots": pace.slots,
        "interleaving": pace.contexts,
        "speculated_iterations": pace.ahead - 1,
        "ram_bits": sum(ram.width * ram.depth for ram in cell_rams(schedule, op)),
        "dependences": list(dependences.values()),
    }


def _dependence(pace: Pace, d: Dependence) -> dict[str, Any]:
    entry = {
        "kind": d.kind,
        "from_line": line_of(d.older.location),
        "to_line": line_of(d.newer.location),
        "through": _target(d.older),
        "distance": d.distance or None,
        "kept_by": str(d.remedy),
        "cost": pace.cost(d),
    }
    if d.remedy is Remedy.GUARD and d.guard:
        entry["cost_on_conflict"] = pace.body.held_for(d.guard)
    return entry


def _target(op: Op) -> str:
    if op.kind in TRANSFERS:
        return op.detail.channel
    if op.detail.memory:
        return op.detail.memory.name
    return ", ".join(sorted(op.detail.buffers or ["global memory"]))
