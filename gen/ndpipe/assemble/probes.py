"""The places at which a kernel can be blocked, for the message about a run that has stopped."""

from __future__ import annotations

from ndpipe.ir import (
    Atomic,
    Barrier,
    DependenceCheck,
    IsolatedLoop,
    Load,
    Op,
    Receive,
    Recent,
    RtlCall,
    Send,
    Store,
    StoreLookup,
)
from ndpipe.job import Cause, Probe
from ndpipe.schedule.result import Schedule

_WHAT: dict[type[Op], str] = {
    Load: "the load is waiting for memory",
    Store: "the store is waiting for memory",
    Atomic: "the atomic is waiting for memory",
    IsolatedLoop: "the loop is still running",
    Barrier: "work-items are waiting at the barrier for the rest of their group",
    RtlCall: "the call is waiting for the module '{0.function.module}'",
    **dict.fromkeys(
        (DependenceCheck, StoreLookup, Recent), "the access is waiting for an earlier one"
    ),
    Receive: "is waiting to read channel '{0.channel}'",
    Send: "is waiting to write channel '{0.channel}'",
}
_CAUSES: dict[type[Op], Cause] = {
    Receive: "empty channel",
    Send: "full channel",
    IsolatedLoop: "loop",
}


def watched(schedule: Schedule) -> list[Op]:
    """One for each bit of a kernel's `waiting` port."""
    varying = {op for p in schedule.pipelines() for s in p.segments for op in s.variable_latency}
    return [op for op in schedule.ops if op in varying]


def probes(schedule: Schedule) -> list[Probe]:
    """The last is for the stores that are still under way when every work-item is through."""
    signature = schedule.kernel.signature
    name, heading = signature.name, signature.location
    found = [
        Probe(
            name, op.location or heading, _WHAT[type(op)].format(op), _CAUSES.get(type(op), "other")
        )
        for op in watched(schedule)
    ]
    return [*found, Probe(name, heading, "the kernel's last stores are waiting for memory")]
