"""Which units take their requests straight from a cluster, with no FIFO in between.

A cluster cannot stall, so its requests need places that it can count on. A load or store that
takes a request in every cycle has queues of its own, and can keep those places in them.
"""

from __future__ import annotations

from typing import NamedTuple

from ndpipe.hw import memory
from ndpipe.hw.fifo import LUT_RAM_ROWS, ReservedFifo
from ndpipe.hw.memory.blocking import BlockingLoad
from ndpipe.hw.memory.lockstep_load import LockstepLoad
from ndpipe.hw.memory.lockstep_store import LockstepStore
from ndpipe.ir import Access, Loop, Op
from ndpipe.schedule.lockstep import lead_of
from ndpipe.schedule.model import Block
from ndpipe.schedule.result import Schedule

_QUICK_STAGES = 4
"""A unit for one request at a time is claimed while that passes so many, at most."""


class Feed(NamedTuple):
    block: Block
    """The unit, with its `lead`."""
    lead: int
    """The stage in which it gets a request: the operation's own, or the next."""


def direct_feeds(schedule: Schedule) -> dict[Op, Feed]:
    feeds: dict[Op, Feed] = {}
    for p in schedule.pipelines():
        slots = (schedule.sizes.slots[op.number] for op in p.queues if isinstance(op, Loop))
        wave = max(slots, default=0)
        for op in (op for op in p.queues if isinstance(op, Access) and op in schedule.unit_of):
            made, stage = schedule.unit_of[op].block, p.stage[op]
            if made.kind in (LockstepLoad, LockstepStore):
                feeds[op] = Feed(made, dict(made.keywords)["lead"])
            if made.kind is BlockingLoad and stage <= _QUICK_STAGES:
                feeds[op] = Feed(made._replace(keywords=(*made.keywords, ("fed", True))), stage)
            # A longer queue is there for requests to wait in.
            short = p.queues[op].requests <= max(stage + ReservedFifo.SLACK, LUT_RAM_ROWS)
            # A loop's contexts leave in a wave. If that stalls, the next enters in pieces, whose
            # bursts are short from then on.
            short &= wave < dict(made.keywords).get("depth", wave + 1)
            if made.kind in (memory.Load, memory.Store) and short:
                lead = lead_of(p, op)
                kind = memory.Load if made.kind is memory.Load else memory.Store
                if kind.allows_lead(lead, *made.args, **dict(made.keywords)):
                    feeds[op] = Feed(made._replace(keywords=(*made.keywords, ("lead", lead))), lead)
    return feeds
