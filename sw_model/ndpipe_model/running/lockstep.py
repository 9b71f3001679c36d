"""Runs the work-items of a batch together, one block at a time.

Those that spin in vain are set aside until the rest have ended, spin too or wait at a barrier, for
the one that holds a lock is among the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ndpipe.errors import Location
from ndpipe_model.codegen.code import Code
from ndpipe_model.instrument.polling import Poll
from ndpipe_model.machine.items import Items, Lanes
from ndpipe_model.machine.turns import Turn
from ndpipe_model.machine.watchdog import Watchdog, steps_together
from ndpipe_model.numerics.words import Word


class Lockstep:
    """Each block runs on just the work-items that have reached it, so nothing needs a mask."""

    def __init__(self, code: Code, names: dict[str, Any], items: Items, watchdog: Watchdog) -> None:
        self._code = code
        self._items = items
        self._watchdog = watchdog
        self._turn: Turn | None = None
        self._pass_barrier, self._strayed = names["pass_barrier"], names["strayed"]
        names.update(barrier=self._barrier, poll=self._poll)
        exec(code.for_many, names)
        flow = code.flow
        self._functions: list[Callable[..., Sequence[Word]]] = [
            names[f"block{number}"] for number in range(len(flow.blocks))
        ]
        self._targets = [[flow.numbers[each] for each in block.targets] for block in flow.blocks]
        self._steps = [block.steps for block in flow.blocks]
        self._live = [flow.live[block] for block in flow.blocks]
        self._waiting: dict[int, list[Lanes]] = {}
        self._spinning: dict[int, list[Lanes]] = {}
        self._held: dict[int, list[Lanes]] = {}
        """At barriers, for members of their groups that have been set aside."""
        self._last_round: dict[int, Lanes] = {}
        """For each loop that spins, the work-items of its latest iteration."""
        self._polled: Poll | None = None
        self._in_step = True
        self._values: dict[str, Word] = {}
        """Each variable, for the whole batch."""
        self._unshared: set[str] = set()
        """The variables whose arrays nothing else refers to, so that they may change in place."""

    def run(self, inputs: Sequence[int]) -> Iterator[Turn]:
        watchdog = self._watchdog
        self._values = dict(zip(self._code.kernel.inputs, inputs, strict=True))
        self._unshared.clear()
        self._waiting = {0: [self._items.everyone]}
        while self._waiting or self._resume():
            number = min(self._waiting)
            lanes = self._gather(self._waiting.pop(number))
            if not self._in_step and self._code.flow.blocks[number].is_barrier:
                lanes = self._whole_groups(number, lanes)
                if not len(lanes):
                    continue
            self._items.select(lanes)
            condition = self._run_block(number, lanes)
            self._branch(self._targets[number], condition, lanes)
            watchdog.steps += steps_together(self._steps[number], len(lanes))
            if number in self._code.flow.loops:
                watchdog.repeated[number] = watchdog.steps
                if turn := self._turn:
                    self._turn = None
                    yield self._end_round(number, lanes, turn)
                if watchdog.steps >= watchdog.due:
                    yield watchdog.watch(number)

    def _end_round(self, latch: int, lanes: Lanes, turn: Turn) -> Turn:
        """Follows an iteration of a loop that spins."""
        assert self._polled
        last, self._last_round[latch] = self._last_round.get(latch), lanes
        in_vain = turn is Turn.REPEATED or (
            not self._polled.scans and last is not None and np.array_equal(last, lanes)
        )
        head = self._targets[latch][0]
        if in_vain and (len(self._waiting) > 1 or self._spinning):
            self._spinning.setdefault(head, []).extend(self._waiting.pop(head))
            self._in_step = False
            del self._last_round[latch]
        # Work-items that hand a lock round are not waiting for another kernel.
        return Turn.WORKED if turn is Turn.POLLED and not self._in_step else turn

    def _resume(self) -> bool:
        """Tells whether any work-items are left."""
        if self._spinning:
            self._waiting, self._spinning = self._spinning, {}
        else:
            # Nobody else can come, so each of these barriers finds that its group has parted.
            self._waiting, self._held, self._in_step = self._held, {}, True
        return bool(self._waiting)

    def _whole_groups(self, barrier: int, lanes: Lanes) -> Lanes:
        """Those that may pass a barrier now. The others are held."""
        lanes, size = self._gather([lanes, *self._held.pop(barrier, [])]), self._items.group_size
        whole = np.bincount(lanes // size)[lanes // size] == size
        if whole.all():
            return lanes
        self._held[barrier] = [lanes[~whole]]
        return lanes[whole]

    def _barrier(self, location: Location) -> None:
        self._items.barrier(location)
        self._pass_barrier(self._items.lanes)

    def _poll(self, poll: Poll, *state: Word) -> None:
        self._polled = poll
        summary = (word if isinstance(word, int) else hash(word.tobytes()) for word in state)
        self._turn = self._watchdog.poll(poll, hash(self._items.lanes.tobytes()), *summary)

    def _gather(self, arrivals: list[Lanes]) -> Lanes:
        if sum(map(len, arrivals)) == len(self._items.everyone):
            return self._items.everyone
        if len(arrivals) == 1:
            return arrivals[0]
        return np.sort(np.concatenate(arrivals), kind="stable")

    def _run_block(self, number: int, lanes: Lanes) -> Word:
        reads = (self._code.all_reads if self._strayed else self._code.reads)[number]
        words = [self._values.get(name, 0) for name in reads]
        everyone = lanes is self._items.everyone
        if len(lanes) == 1 and not everyone:
            words = [word if isinstance(word, int) else word.item(lanes[0]) for word in words]
        elif not everyone:
            words = [word if isinstance(word, int) else word[lanes] for word in words]
        condition, *results = self._functions[number](*words)
        writes = (self._code.all_writes if self._strayed else self._code.writes)[number]
        if everyone:
            self._values.update(zip(writes, results, strict=True))
            self._unshared.difference_update(reads, writes)
            return condition
        for name, result in zip(writes, results, strict=True):
            self._write(name, result, lanes)
        return condition

    def _write(self, name: str, new: Word, lanes: Lanes) -> None:
        """Sets a variable for some work-items, and keeps it one number for as long as possible."""
        old = self._values.get(name, 0)
        if isinstance(new, int) and (
            (isinstance(old, int) and old == new)
            or not any(name in self._live[number] for number in self._elsewhere())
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

    def _elsewhere(self) -> Iterator[int]:
        """The blocks at which work-items stand while others run."""
        return chain(self._waiting, self._spinning, self._held)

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
