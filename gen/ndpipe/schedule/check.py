"""Checks a schedule against the rules that the hardware relies on, apart from how it was made."""

from __future__ import annotations

from ndpipe.ir import Access, Barrier, Finish, Loop, Op, gathers_group
from ndpipe.ir.bits import sources
from ndpipe.ir.verify import MalformedError
from ndpipe.schedule.conditions import flags_of
from ndpipe.schedule.model import Pipeline, is_slot
from ndpipe.schedule.place import stages_apart
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.stagger import parts_of


def check(schedule: Schedule) -> None:
    for pipeline in schedule.pipelines():
        _check_values(pipeline, set(schedule.setup.timing))
        _check_order(pipeline)
        _check_interlocks(pipeline)
        _check_gatherings(pipeline, schedule.kernel.group_items or 1)
        _check_queues(pipeline)
    for pipeline in (schedule.setup, *schedule.pipelines()):
        _check_turns(pipeline)


def _require(holds: bool, op: Op, problem: str) -> None:
    if not holds:
        raise MalformedError(f"in the schedule, {op!r} {problem}")


def _check_values(p: Pipeline, invariant: set[Op]) -> None:
    delivered = {(link.target, op): mask for link in p.links for op, mask in link.values.items()}

    def present(value: Op, mask: int, segment: int, stage: int) -> bool:
        if p.arrival(value)[0] == segment:
            lags = p.lags.get(value, [0])
            lag = max((lags[part] for part in parts_of(value, mask, len(lags))), default=0)
            return p.arrival(value)[1] + lag <= stage
        if value in p.segments[segment].recounted:
            return True
        return not mask & ~delivered.get((segment, value), 0)

    for op, timing in p.timing.items():
        stage = p.stage[op] - timing.lead
        _require(stage >= 0, op, "takes its arguments before the first stage")
        for value, mask in sources(op.args).items():
            here = value in p.timing and present(value, mask, p.segment[op], stage)
            _require(here or value in invariant, op, f"does not get {value!r} in time")
    for k, segment in enumerate(p.segments):
        for value, mask in sources([f for c in segment.changes for f in flags_of(c)]).items():
            known = value in invariant or present(value, mask, k, 0)
            _require(known, value, "is not known as the cluster that it spaces out starts")
    for link in p.links:
        for value, mask in link.values.items():
            _require(present(value, mask, link.source, link.stage), value, "misses its link")


def _check_order(p: Pipeline) -> None:
    onward = {k.source: k for k in p.links if k.target == k.source + 1 and not k.per_group}
    for op in p.timing:
        for earlier in p.after.get(op, ()):
            segment, stage = p.segment[earlier], p.stage[earlier]
            if gathers_group(op):
                stage += max(p.lags.get(earlier, [0]))
            if p.timing[earlier].varies:
                holds = p.answer[earlier] <= p.segment[op]
            elif segment == p.segment[op]:
                holds = stage + stages_apart(op) <= p.stage[op]
            else:
                holds = (
                    segment < p.segment[op] and segment in onward and onward[segment].stage >= stage
                )
            _require(holds, op, f"does not wait for {earlier!r}")


def _check_queues(p: Pipeline) -> None:
    """A cluster starts an item only once it has reserved a place in every FIFO that it writes."""
    for op in (op for segment in p.segments for op in segment.variable_latency):
        has_room = isinstance(op, Barrier) or (op in p.queues and p.queues[op].requests > 0)
        _require(has_room, op, "has no queue for its requests")
    for link in p.links:
        _require(link.depth > 0, p.only(Finish), "lies behind a link of no depth")


def _check_turns(p: Pipeline) -> None:
    """No two items that a cluster lets start may be at a shared operator in the same cycle."""
    for unit in {unit.ops[0]: unit for unit in p.shared.values()}.values():
        segment = p.segments[p.segment[unit.ops[0]]]
        busy = [p.stage[op] + k for op in unit.ops for k in range(unit.interval)]
        apart = len({stage % segment.spacing for stage in busy}) == len(busy)
        together = all(p.segments[p.segment[op]] is segment for op in unit.ops)
        covered = max(busy) - min(busy) <= segment.span
        _require(apart and together and covered, unit.ops[0], "may find its operator taken")


def _check_interlocks(p: Pipeline) -> None:
    """An interlock stands on the input that brings the whole slot."""
    for k, segment in enumerate(p.segments):
        if k and segment.slot_spacing:
            brought = (item for link in p.links if link.target == k for item in link.values.items())
            whole = any(is_slot(op) and mask.bit_count() == op.width for op, mask in brought)
            _require(whole, segment.recurrences[0].writer, "has no slot for its interlock")


def _check_gatherings(p: Pipeline, group_items: int) -> None:
    """Whatever is held across a barrier holds the largest group, and no access crosses it."""
    ops = list(p.timing)
    for k, gathering in ((k, op) for k, op in enumerate(ops) if gathers_group(op)):
        at = p.segment[gathering]
        _require(
            p.segments[at].variable_latency == [gathering],
            gathering,
            "shares its variable-latency stage",
        )
        for link in p.links:
            if link.source <= at < link.target and not link.per_group:
                _require(link.depth >= group_items, gathering, "has too short a FIFO beside it")
        for position, op in enumerate(ops):
            if isinstance(op, Access | Loop) and op is not gathering:
                _require((p.segment[op] <= at) == (position < k), op, "crosses a barrier")
