"""The places at which a kernel can be blocked, for the message about a run that has stopped."""

from __future__ import annotations

from ndpipe.ir.ops import Kind, Op, is_atomic
from ndpipe.job import Cause, Probe
from ndpipe.schedule.result import Schedule

_WHAT = {
    Kind.LOAD: "the load is waiting for memory",
    Kind.STORE: "the store is waiting for memory",
    Kind.LOOP: "the loop is still running",
    Kind.BARRIER: "work-items are waiting at the barrier for the rest of their group",
    Kind.GUARD: "the access is waiting for an earlier one",
    Kind.RECEIVE: "is waiting to read channel '{0.channel}'",
    Kind.SEND: "is waiting to write channel '{0.channel}'",
}
_CAUSES: dict[Kind, Cause] = {
    Kind.RECEIVE: "empty channel",
    Kind.SEND: "full channel",
    Kind.LOOP: "loop",
}


def watched(schedule: Schedule) -> list[Op]:
    """One for each bit of a kernel's `waiting` port."""
    stations = {op for p in schedule.pipelines() for s in p.segments for op in s.station}
    return [op for op in schedule.ops if op in stations]


def _describe(op: Op) -> str:
    return "the atomic is waiting for memory" if is_atomic(op) else _WHAT[op.kind].format(op.detail)


def probes(schedule: Schedule) -> list[Probe]:
    """The last is for the stores that are still under way when every work-item is through."""
    signature = schedule.kernel.signature
    name, heading = signature.name, signature.location
    found = [
        Probe(name, op.location or heading, _describe(op), _CAUSES.get(op.kind, "other"))
        for op in watched(schedule)
    ]
    return [*found, Probe(name, heading, "the kernel's last stores are waiting for memory")]
