"""Each loop's initiation interval, and the dependences that it carries."""

from __future__ import annotations

from ndpipe.hw.memory.blocking import BlockingLoad
from ndpipe.ir import (
    Access,
    Equal,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    FloatSum,
    FloatToInt,
    Forward,
    Head,
    IntToFloat,
    IsolatedLoop,
    Keep,
    Loop,
    Mul,
    Op,
    Operator,
    Recall,
    Receive,
    RtlCall,
    RtlValue,
    Send,
    ShiftLeft,
    ShiftRight,
    SignedLess,
    SignedShiftRight,
    Sub,
    Transfer,
    UnsignedLess,
    target_of,
)
from ndpipe.report.entries import Entry, by_line, place, sentence, site
from ndpipe.report.ports import port_turns
from ndpipe.schedule.cells import cell_rams
from ndpipe.schedule.constraints import Dependence, Remedy
from ndpipe.schedule.initiation import Limit, LoopSchedule
from ndpipe.schedule.result import Schedule

_STORAGE = (Recall, Keep, Head, Forward)
_OPERATIONS: dict[type[Op], str] = {
    **dict.fromkeys((Equal, UnsignedLess, SignedLess), "compare"),
    **dict.fromkeys((ShiftLeft, ShiftRight, SignedShiftRight), "shift"),
    **dict.fromkeys((FloatToInt, IntToFloat, FloatResize), "convert"),
    Sub: "subtract",
    Mul: "multiply",
    FloatAdd: "float add",
    FloatMul: "float multiply",
    FloatDiv: "float divide",
    FloatSqrt: "square root",
    FloatCompare: "float compare",
    FloatSum: "wide float sum",
    Operator: "built-in function",
    **dict.fromkeys((RtlValue, RtlCall), "RTL function"),
    Receive: "read",
    Send: "write",
    IsolatedLoop: "inner loop",
}


def loop_entries(schedule: Schedule) -> list[Entry]:
    written = (op for op in schedule.loops if not op.hints.restarts)
    return by_line(_loop(schedule, op) for op in written)


def built_ii(scheduled: LoopSchedule) -> Limit:
    """The loop's own, unless `#pragma ii` slows it. That has no hold on a loop with a barrier."""
    asked = 1 if scheduled.loop.grouped else scheduled.loop.hints.ii or 1
    return Limit(asked, "`#pragma ii` asks for it") if asked > scheduled.ii.cycles else scheduled.ii


def _loop(schedule: Schedule, op: IsolatedLoop) -> Entry:
    scheduled = schedule.loops[op]
    must, may = port_turns(schedule, op)
    ii, reason, chain = max(built_ii(scheduled), must, key=lambda limit: limit.cycles)
    if may.cycles > ii:
        reason += f", but an iteration takes {may.cycles} cycles or more if {may.reason}"
    if any(unit.block.kind is BlockingLoad and unit.sites[0] in op.body for unit in schedule.units):
        reason += "; each miss of a cache adds a trip to memory"
    found = schedule.constraints.dependences.get(scheduled.loop.number, [])
    dependences = {
        str(entry): entry for entry in (_dependence(schedule, scheduled, d) for d in found)
    }
    return {
        **site(schedule, op),
        "ii": ii,
        "reason": sentence(reason),
        "chain": [
            _link(schedule, scheduled, link, chain is must.chain)
            for link in chain
            if not isinstance(link, _STORAGE) and link in scheduled.body.timing
        ],
        "recurrence": scheduled.alone.cycles,
        "slots": scheduled.slots,
        "interleaving": scheduled.contexts,
        "speculated_iterations": 0 if scheduled.counted else scheduled.ahead - 1,
        "ram_bits": sum(ram.width * ram.depth for ram in cell_rams(schedule, op)),
        "dependences": list(dependences.values()),
    }


def _link(schedule: Schedule, scheduled: LoopSchedule, op: Op, in_turns: bool) -> Entry:
    """Plain logic takes no cycle of its own, though a run of it does."""
    name = _OPERATIONS.get(type(op), op.mnemonic)
    if isinstance(op, (Access, Transfer)):
        name = f"{name} '{target_of(op)}'"
    cycles = scheduled.body.latency_of(op, lone=scheduled.sparse)
    if isinstance(op, Loop):
        cycles = scheduled.inner_depth(op)
    elif in_turns or scheduled.ii.chain is scheduled.constraints.port_groups.get(op):
        cycles = 1  # its turn
    return {**place(schedule, op.location), "operation": name, "cycles": cycles}


def _dependence(schedule: Schedule, scheduled: LoopSchedule, d: Dependence) -> Entry:
    entry = {
        "kind": d.kind,
        **{f"from_{key}": value for key, value in place(schedule, d.older.location).items()},
        **{f"to_{key}": value for key, value in place(schedule, d.newer.location).items()},
        "through": target_of(d.older),
        "distance": d.distance or None,
        "kept_by": str(d.remedy),
        "cost": scheduled.cost(d),
    }
    if all(isinstance(op, Access) and op.volatile for op in (d.older, d.newer)):
        entry["volatile"] = True
    if d.remedy is Remedy.CHECK and d.check:
        entry["cost_on_conflict"] = scheduled.body.held_for(d.check)
    return entry
