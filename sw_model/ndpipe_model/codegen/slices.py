"""Runs a lone work-item's copy loops, such as the shift of a delay line, as one move of bytes.

The addresses of such a loop do not depend on the data. So the loop's own code is run once with no
memory behind it, to see what it would touch, and the answer is kept for when it starts alike again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from ndpipe.errors import RunError
from ndpipe_model.instrument.shadows import TRACKED, UNSET
from ndpipe_model.instrument.sharing import Shared
from ndpipe_model.kernel.flat import QUERY, Operation, Site
from ndpipe_model.kernel.flow import Flow, Loop
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory

_LONGEST_TRACE = 1 << 20

_Place = tuple[Site, int, int]
"""A site, with the address and the region that it touches."""


def is_copy_loop(flow: Flow, loop: Loop) -> bool:
    """Whether a loop is a test and a body whose one effect is to store a word that it loaded."""
    if loop.latch != loop.head + 2:
        return False
    head, body, latch = flow.blocks[loop.head : loop.latch + 1]
    effects = [operation for operation in body.own if operation.effect]
    if (
        body.targets != [latch]
        or len(set(head.targets) - {body, latch}) != 1
        or latch.operations
        or any(operation.effect for operation in head.own)
        or not all(_is_covered(operation, flow.live[head]) for operation in flow.operations(loop))
        # A plan serves every work-item, so it must not depend on which one is running.
        or any(operation.code.startswith(QUERY) for operation in flow.operations(loop))
        or [operation.effect for operation in effects] != ["load", "store"]
    ):
        return False
    word = effects[0].result
    uses = sum(operation.operands.count(word) for operation in body.own)
    return effects[1].operands[-1] == word and uses == 1 and word not in flow.live[latch]


def _is_covered(operation: Operation, live: frozenset[str]) -> bool:
    """A move carries the masks of its bytes along, and does no other check."""
    names = (operation.result, *operation.operands)
    crosses = any(UNSET.is_shadow(name) and name in live for name in names)
    return not crosses and not isinstance(operation.subject, Shared)


@dataclass(frozen=True, eq=False)
class _Move:
    target: _Place
    source: _Place
    size: int
    results: tuple[int, ...]


class _TooLongError(Exception):
    pass


class CopyLoop:
    """`trace` is the loop: it takes `load`, `store` and its inputs, and returns its results."""

    def __init__(
        self, trace: Callable[..., tuple[int, ...]], memory: Memory, masks: Memory, items: Items
    ) -> None:
        self._trace = trace
        self._memory = memory
        self._masks = masks
        self._items = items
        self._spans = lru_cache(maxsize=256)(self._find_spans)
        self._move = lru_cache(maxsize=256)(self._plan)

    def __call__(self, *inputs: int) -> tuple[int, ...] | None:
        """Runs the loop and returns its results, or does nothing and returns None."""
        if (move := self._move(*inputs)) is None:
            return None
        # Where nothing is moved here, the loop goes step by step and finds the access at fault.
        if (spans := self._spans(move, self._items.lane)) is None:
            return None
        target, source, target_mask, source_mask = spans
        if move.target[0].space in TRACKED:
            target_mask[:] = source_mask
        elif bytes(source_mask).count(0) != move.size:
            return None
        target[:] = source
        return move.results

    def _find_spans(self, move: _Move, lane: int) -> list[memoryview] | None:
        """`lane` is the running work-item, whose copies these are."""
        try:
            return [
                memory.span(site, move.size, *place)
                for memory in (self._memory, self._masks)
                for site, *place in (move.target, move.source)
            ]
        except RunError:
            return None

    def _plan(self, *inputs: int) -> _Move | None:
        reads: list[_Place] = []
        writes: list[_Place] = []

        def load(site: Site, address: int, region: int) -> None:
            reads.append((site, address, region))
            if len(reads) > _LONGEST_TRACE:
                raise _TooLongError

        def store(site: Site, address: int, region: int, value: None) -> None:
            writes.append((site, address, region))

        try:
            results = self._trace(load, store, *inputs)
        except _TooLongError:
            return None
        if len(reads) < 2:
            return None
        step, size = reads[1][1] - reads[0][1], reads[0][0].size
        if abs(step) != size or not (_is_run(reads, step) and _is_run(writes, step)):
            return None
        # A loop that writes ahead of where it reads goes on to read what it wrote.
        if 0 < (writes[0][1] - reads[0][1]) / step < len(reads):
            return None
        lowest = 0 if step > 0 else -1
        return _Move(writes[lowest], reads[lowest], size * len(reads), results)


def _is_run(accesses: list[_Place], step: int) -> bool:
    _, start, region = accesses[0]
    return all(each[1:] == (start + at * step, region) for at, each in enumerate(accesses))
