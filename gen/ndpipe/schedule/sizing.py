"""Derives the groups, slots and copies that keep a kernel's pipeline full."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable

from ndpipe.frontend.llvm import Space
from ndpipe.hw.fifo import BLOCK_RAM_ROWS
from ndpipe.ir import (
    GiveBack,
    IsolatedLoop,
    Kernel,
    Loop,
    Memory,
    Op,
    Position,
    RegionDemand,
    Resume,
    Store,
    every,
    gathers_group,
    memories_in,
    walk,
)
from ndpipe.ir.bits import signed
from ndpipe.ir.graph import postorder
from ndpipe.ir.scratch import SCRATCH_POOL, affordable_copies
from ndpipe.ir.sizes import Sizes
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.channels import takes_one_group
from ndpipe.schedule.initiation import LoopSchedule
from ndpipe.schedule.model import Pipeline
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.visits import visits

USUAL_GROUP = 64
"""Where the host chooses the group size, smaller groups than this may leave gaps."""
_SMALL_GROUP = 16
"""The same where all local memory is cut at launch, so that more groups cost next to nothing."""
_FEW_TRIPS = 4
"""Of a loop with no constant count. The fewer they are, the more groups wait outside it."""
_CHEAP_COPY = 1 << 10
"""Bytes of a local array of which several more copies take only a few blocks."""
_ROTATING_BYTES = 4 << 10
"""A single work-item's array has at most as many copies as fit in this much, or else two."""


def trial_sizes(kernel: Kernel) -> Sizes:
    """Any sizes will do to find the latencies, from which the real ones follow."""
    local = any(memory.space is Space.LOCAL for memory in memories_in(kernel.body))
    keeps_groups = any(map(gathers_group, kernel.body)) or local
    groups = 2 if keeps_groups and not kernel.single else None
    loops = every(Loop, kernel.body)
    streaming = frozenset(loop.number for loop in loops if kernel.streams(loop))
    return Sizes(groups, defaultdict(lambda: 2), defaultdict(lambda: 2), streaming)


def derive_sizes(trial: Schedule, kernel: Kernel) -> Sizes:
    """`kernel` is what the trial was bound from."""
    groups = _groups(trial) if trial.sizes.groups else None
    lone = _lone_loops(trial)
    known = {loop.number: loop.surplus for loop in every(Loop, kernel.body)}
    counted = {
        loop.number: surplus
        for loop, scheduled in trial.loops.items()
        if (surplus := known[loop.number]) and scheduled.prefers_counting
    }
    slots = {
        op.number: _slots(trial, op, groups, op in lone, counted.get(op.number))
        for op in trial.loops
    }
    arrays = {m.number: m for m in trial.memories if m.space is Space.PRIVATE}
    given_back = (op for op in trial.kernel.body if isinstance(op, GiveBack))
    copies = {
        op.pool: _scratch_copies(trial, op, groups)
        if op.pool == SCRATCH_POOL
        else _copies(trial, op, arrays[op.pool], groups)
        for op in given_back
    }
    loops = {loop.number: loop for loop in trial.loops}
    for number, rotation in trial.kernel.rotations.items():
        copies[number] = _rotating_copies(trial, loops[rotation.loop], arrays[number])
    speculative = frozenset(
        op.number for op, scheduled in trial.loops.items() if scheduled.ahead > 1
    )
    return Sizes(groups, slots, copies, speculative.difference(counted), frozenset(counted))


def _lone_loops(trial: Schedule) -> set[Op]:
    """Those that never get a second context while they hold one."""
    lone: set[Op] = {op for op in trial.top.timing if isinstance(op, Loop) and trial.kernel.single}
    for op, scheduled in reversed(trial.loops.items()):
        if (op in lone or scheduled.serial) and scheduled.ahead == 1:
            resume = scheduled.body.only(Resume)
            awaited = postorder([resume], trial.constraints.before, set(scheduled.loop.body))
            lone.update(inner for inner in awaited if isinstance(inner, Loop))
    return lone


def _asked_copies(memory: Memory) -> int | None:
    return memory.attributes.get("private_copies", (None,))[0]


def reduced(trial: Schedule, wanted: float) -> int:
    """How many of the things that full speed wants are enough for the speed that is asked for."""
    return max(math.ceil(wanted / trial.options.slowdown(trial.kernel.signature.name)), 1)


def _groups(trial: Schedule) -> int:
    kernel = trial.kernel
    if takes_one_group(kernel):
        return 1
    if asked := trial.options.cramped or kernel.signature.groups_in_flight:
        return asked
    limits = (_asked_copies(memory) for memory in trial.memories if memory.space is Space.LOCAL)
    return min([reduced(trial, groups_wanted(trial)), *filter(None, limits)])


def groups_wanted(trial: Schedule) -> float:
    """For full speed: the time that a group spends inside, over its time in the busiest region.

    One is added, as trip counts are guesses. It is never more than one group that moves, one at
    each barrier, others for the latency, and those that enter or leave a loop of barriers.
    """
    kernel, top = trial.kernel, trial.top
    items = kernel.group_items or USUAL_GROUP
    if not kernel.signature.reqd_work_group_size:
        items = min(items, max(USUAL_GROUP, _sized_for(kernel)))
    gatherings = [op for op in walk(kernel.body) if gathers_group(op)]
    # The first loop's own wait for its group is that of the moving group.
    looping = any(isinstance(op, Loop) for op in gatherings)
    waiting = len(gatherings) - looping
    most = 1 + waiting + top.latency() / items + looping * 2 / _FEW_TRIPS

    def passing(ops: list[Op], pipeline: Pipeline) -> int:
        return (1 + sum(map(gathers_group, ops))) * items + pipeline.latency(loops=lambda _: 0)

    if not kernel.signature.reqd_work_group_size and all(m.sized_by for m in trial.memories):
        items = min(items, _SMALL_GROUP)
    times = visits(kernel, _FEW_TRIPS)
    inside = passing(kernel.body, top)
    for loop, scheduled in trial.loops.items():
        turn = passing(loop.body, scheduled.body) if loop.grouped else max(items, scheduled.turns)
        inside += times[loop.body[-1]] * turn
    wanted = min(most, 1 + inside / (items * max(times.values())))
    if all(memory.sized_by or memory.size <= _CHEAP_COPY for memory in trial.memories):
        return max([wanted, *map(_groups_in_lone_loop, trial.loops.values())])
    return wanted


def _groups_in_lone_loop(scheduled: LoopSchedule) -> int:
    """One work-item goes through its group's data, and only other groups can fill its waits."""
    cycles = scheduled.interval if scheduled.loop.hints.lone else 1
    return cycles + 1 if cycles > 1 else 0


def _sized_for(kernel: Kernel) -> int:
    """The items of a group, if a local array of a fixed size has an element for each; or else 0."""
    linear, places = Linearizer(), defaultdict[Memory, set[Hashable]](set)
    counts: dict[Memory, int] = {}
    for op in every(Store, kernel.body):
        if op.memory and op.memory.space is Space.LOCAL and not op.memory.sized_by:
            address = linear.of(op.address)
            ids = {(each.field, by) for each, by in address.terms if isinstance(each, Position)}
            own = ids and len(ids) == len(address.terms)
            places[op.memory].add((frozenset(ids), address.offset) if own else None)
            if own:
                counts[op.memory] = op.memory.size // min(by for _, by in ids)
    # Work-items that store to several places each are fewer than the elements.
    return min((count for memory, count in counts.items() if len(places[memory]) == 1), default=0)


def _slots(
    trial: Schedule, loop: IsolatedLoop, groups: int | None, lone: bool, surplus: Op | None
) -> int:

    scheduled = trial.loops[loop]
    if loop.grouped:
        return groups or 1
    # The winner of a lock could not leave if a loser were in the loop ahead of it.
    if lone or loop.spins or not loop.hints.pipelined:
        return 1
    if surplus:
        trips = (
            None
            if surplus.constant is None
            else max(signed(surplus.constant, surplus.width) + 2, 1)
        )
        return trial.options.cramped or 1 << (scheduled.slots_if_counted(trips) - 1).bit_length()
    limit = None if scheduled.streams else loop.hints.max_interleaving
    items_in_flight = (groups or 0) * (trial.kernel.group_items or 0)
    # Those that skip a lone loop wait in it, behind the one that runs.
    skipping = USUAL_GROUP * min(_groups_in_lone_loop(scheduled), groups or 0)
    wanted = 1 << (reduced(trial, max(scheduled.slots_wanted, skipping)) - 1).bit_length()
    # Past the depth of a RAM block, slots that are only spare would double the loop's RAM.
    if 5 * scheduled.turns <= 4 * BLOCK_RAM_ROWS:
        wanted = min(wanted, BLOCK_RAM_ROWS)
    return min(filter(None, [wanted, limit, items_in_flight, trial.options.cramped]))


def _passed(trial: Schedule, give_back: GiveBack) -> list[Op]:
    """The variable-latency stages that a work-item goes through while it holds a copy."""
    top = trial.top
    segments = top.segments[top.segment[give_back.copy] : top.segment[give_back]]
    return [op for segment in segments for op in segment.variable_latency]


def _scratch_copies(trial: Schedule, give_back: GiveBack, groups: int | None) -> int:
    """Global memory is slow and plentiful, so every item that may be on its way gets a copy."""
    top, signature, items = trial.top, trial.kernel.signature, trial.kernel.group_items or 1
    assert signature.scratch is not None
    if any(map(gathers_group, _passed(trial, give_back))):
        least, wanted = items, items * (groups or 1)
    else:
        least, wanted = 1, top.latency(top.segment[give_back.copy], give_back) + 2
    wanted = trial.options.cramped or wanted
    tile, most = (
        signature.scratch.tile,
        affordable_copies(signature, signature.scratch.bytes_per_item),
    )
    return tile * max(math.ceil(least / tile), min(math.ceil(wanted / tile), most // tile))


def _copies(trial: Schedule, give_back: GiveBack, memory: Memory, groups: int | None) -> int:
    top, items = trial.top, trial.kernel.group_items or 1
    first = top.segment[give_back.copy]
    passed = _passed(trial, give_back)
    loops = [op for op in passed if isinstance(op, IsolatedLoop)]
    least = 1
    if gatherings := [op for op in passed if gathers_group(op)]:
        least = items  # or the group could never gather
        wanted = items * min(groups or 1, 1 + len(gatherings) if not loops else groups or 1)
    elif loops:
        wanted = sum(trial.loops[op].turns + 1 for op in loops)
    else:
        wanted = top.latency(first, give_back) + 2
    return max(least, _asked_copies(memory) or trial.options.cramped or reduced(trial, wanted))


def _rotating_copies(trial: Schedule, loop: IsolatedLoop, memory: Memory) -> int:
    """Enough for all the iterations that start while one passes through the body."""

    def busy(inner: Loop) -> int:
        demand = trial.kernel.demands.get(inner.number, RegionDemand())
        nested = (busy(op) for op in inner.body if isinstance(op, Loop))
        return demand.trips * max(nested, default=1)

    scheduled = trial.loops[loop]
    if scheduled.waits:
        return 1
    steps = [busy(op) for op in loop.body if isinstance(op, Loop)]
    through = scheduled.body.latency(loops=scheduled.inner_depth) + sum(steps)
    wanted = min(math.ceil(through / max(steps)) + 1, max(_ROTATING_BYTES // memory.size, 2))
    return _asked_copies(memory) or trial.options.cramped or reduced(trial, wanted)
