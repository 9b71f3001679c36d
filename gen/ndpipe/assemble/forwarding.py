"""Hands a load what the iterations just ahead of it have stored, and RAM does not show yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from amaranth import Cat, Mux, Signal, Value

from ndpipe.assemble.datapath import Datapath
from ndpipe.ir import Access, Forward, Store
from ndpipe.schedule.model import Pipeline


def unseen_stores(pipeline: Pipeline, forward: Forward) -> Iterator[tuple[int, Store]]:
    """Each store that the load may have missed, and the stage that its item has reached by the
    time that the load's is at `forward`. The oldest comes first."""
    load = forward.load
    here, read = pipeline.stage[forward], pipeline.stage[load]
    together = {pipeline.segment[load], pipeline.segment[forward]}
    # Otherwise the loop waits for the store.
    stores = [store for store in forward.stores if together == {pipeline.segment[store]}]
    for ahead in range(max((pipeline.stage[store] for store in stores), default=0) - read, 0, -1):
        for store in stores:
            # The cluster's interlock keeps out any item that has not stored yet.
            if pipeline.stage[store] - here < ahead <= pipeline.stage[store] - read:
                yield here + ahead, store


def forwarded(
    pipeline: Pipeline, data: Datapath, valid: Callable[[int], Value], forward: Forward
) -> Value:
    load = forward.load
    here = pipeline.stage[forward]
    value = data.at(load, here)

    for stage, store in unseen_stores(pipeline, forward):
        # Addresses are compared a cycle early, which leaves only multiplexers in the recurrence.
        wanted = _word(data, load, here - 1)
        enables = data.at(store.enable, stage - 1)
        same = valid(stage - 1) & (_word(data, store, stage - 1) == wanted)
        hits = Signal(len(enables), name="forwards", reset_less=True)
        data.m.d.sync += hits.eq(Mux(same, enables, 0))
        stored, bits = data.at(store.data, stage), 8 * store.size
        lanes = [
            Mux(hit, stored.word_select(lane, bits), value.word_select(lane, bits))
            for lane, hit in enumerate(hits)
        ]
        value = data.context.wire(data.m, forward, Cat(lanes))
    return value


def _word(data: Datapath, access: Access, stage: int) -> Value:
    assert access.copy is not None
    within = (access.bytes - 1).bit_length()
    return Cat(data.at(access.address, stage)[within:], data.at(access.copy, stage))
