"""Runs the work-items of a batch together, one block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ndpipe_model.codegen import Code
from ndpipe_model.items import Items, Lanes
from ndpipe_model.polling import Poll
from ndpipe_model.turns import Turn
from ndpipe_model.watchdog import Watchdog, steps_together
from ndpipe_model.words import Word


class Lockstep:
    """Each block runs on just the work-items that have reached it, so nothing needs a mask."""

    def __init__(self, code: Code, names: dict[str, Any], items: Items, watchdog: Watchdog) -> None:
        self._code = code
        self._items = items
        self._watchdog = watchdog
        self._turn: Turn | None = None
        names.update(barrier=items.barrier, poll=self._poll)
        exec(code.for_many, names)
        flow = code.flow
        self._functions: list[Callable[..., Sequence[Word]]] = [
            names[f"block{number}"] for number in range(len(flow.blocks))
        ]
        self._targets = [[flow.numbers[each] for each in block.targets] for block in flow.blocks]
        self._steps = [block.steps for block in flow.blocks]
        self._live = [flow.live[block] for block in flow.blocks]
        self._waiting: dict[int, list[Lanes]] = {}
        self._values: dict[str, Word] = {}
        """Each variable, for the whole batch."""
        self._unshared: set[str] = set()
        """The variables whose arrays nothing else refers to, so that they may change in place."""

    def run(self, inputs: Sequence[int]) -> Iterator[Turn]:
        watchdog = self._watchdog
        self._values = dict(zip(self._code.kernel.inputs, inputs, strict=True))
        self._unshared.clear()
        self._waiting = {0: [self._items.everyone]}
        while self._waiting:
            number = min(self._waiting)
            lanes = self._gather(self._waiting.pop(number))
            self._items.select(lanes)
            condition = self._run_block(number, lanes)
            self._branch(self._targets[number], condition, lanes)
            watchdog.steps += steps_together(self._steps[number], len(lanes))
            if number in self._code.flow.loops:
                watchdog.repeated[number] = watchdog.steps
                if turn := self._turn:
                    self._turn = None
                    yield turn
                if watchdog.steps >= watchdog.due:
                    yield watchdog.watch(number)

    def _poll(self, poll: Poll, *state: Word) -> None:
        summary = (word if isinstance(word, int) else hash(word.tobytes()) for word in state)
        self._turn = self._watchdog.poll(poll, hash(self._items.lanes.tobytes()), *summary)

    def _gather(self, arrivals: list[Lanes]) -> Lanes:
        if sum(map(len, arrivals)) == len(self._items.everyone):
            return self._items.everyone
        if len(arrivals) == 1:
            return arrivals[0]
        return np.sort(np.concatenate(arrivals), kind="stable")

    def _run_block(self, number: int, lanes: Lanes) -> Word:
        reads, writes = self._code.reads[number], self._code.writes[number]
        words = [self._values.get(name, 0) for name in reads]
        if lanes is self._items.everyone:
            condition, *results = self._functions[number](*words)
            self._values.update(zip(writes, results, strict=True))
            self._unshared.difference_update(reads, writes)
            return condition
        if len(lanes) == 1:
            words = [word if isinstance(word, int) else word.item(lanes[0]) for word in words]
        else:
            words = [word if isinstance(word, int) else word[lanes] for word in words]
        condition, *results = self._functions[number](*words)
        for name, result in zip(writes, results, strict=True):
            self._write(name, result, lanes)
        return condition

    def _write(self, name: str, new: Word, lanes: Lanes) -> None:
        """Sets a variable for some work-items, and keeps it one number for as long as possible."""
        old = self._values.get(name, 0)
        if isinstance(new, int) and (
            (isinstance(old, int) and old == new)
            or not any(name in self._live[number] for number in self._waiting)
        ):
            self._values[name] = new
            self._unshared.discard(name)
            return
        if name not in self._unshared:
            one_bit = np.asarray(new).dtype == np.bool_
            dtype = np.bool_ if one_bit else np.uint64
            self._values[name] = np.full(len(self._items.everyone), old, dtype)
            self._unshared.add(name)
        self._values[name][lanes] = new

    def _branch(self, targets: list[int], condition: Word, lanes: Lanes) -> None:
        if len(targets) < 2:
            ways = [(target, lanes) for target in targets]
        elif isinstance(condition, int):
            ways = [(targets[not condition], lanes)]
        elif (taken := np.count_nonzero(condition)) in (0, len(lanes)):
            ways = [(targets[not taken], lanes)]
        else:
            ways = [(targets[0], lanes[condition]), (targets[1], lanes[~condition])]
        for target, some in ways:
            self._waiting.setdefault(target, []).append(some)
