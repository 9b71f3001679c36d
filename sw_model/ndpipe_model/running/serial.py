"""Runs the work-items of one group one by one, each as far as its next barrier."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ndpipe.errors import Location
from ndpipe_model.codegen import inline
from ndpipe_model.codegen.code import Code
from ndpipe_model.codegen.slices import CopyLoop
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory
from ndpipe_model.machine.turns import Turn
from ndpipe_model.machine.watchdog import Watchdog

_Stop = tuple[Location, tuple[int, ...]]
"""A barrier, with the numbers that tell its copies and its iterations apart."""
_RESUME_STEPS = 50


class Serial:
    def __init__(
        self,
        code: Code,
        names: dict[str, Any],
        items: Items,
        watchdog: Watchdog,
        memory: Memory,
        masks: Memory,
    ) -> None:
        self._items = items
        self._watchdog = watchdog
        self._stop: _Stop | None = None
        names.update(watchdog=watchdog, repeated=watchdog.repeated, watch=watchdog.watch)
        names.update(barrier=self._barrier, poll=watchdog.poll)
        exec(code.for_one, names)
        for loop in code.copy_loops:
            names[f"slice{loop.head}"] = CopyLoop(names[f"trace{loop.head}"], memory, masks, items)
        self._run, self._pass_barrier = names["run"], names["pass_barrier"]
        self._lanes = [items.everyone[lane : lane + 1] for lane in range(items.group_size)]
        self._windows: list[inline.Windows] = []
        for lanes in self._lanes:
            items.select(lanes)
            self._windows.append(inline.windows(memory) + inline.windows(masks))

    def run(self, inputs: Sequence[int]) -> Iterator[Turn]:
        running: list[Iterator[Turn]] = [self._run(*each, *inputs) for each in self._windows]
        while True:
            stops: list[_Stop | None] = []
            for lanes, turns in zip(self._lanes, running, strict=True):
                self._items.select(lanes)
                self._watchdog.steps += _RESUME_STEPS
                if len(running) > 1:
                    self._watchdog.forget()
                self._stop = None
                for turn in turns:
                    if turn is Turn.ARRIVED:
                        break
                    yield turn
                stops.append(self._stop)
            if (stop := next(filter(None, stops), None)) is None:
                return
            if not all(arrived := [each == stop for each in stops]):
                self._items.diverge(stop[0], arrived)
            self._pass_barrier(self._items.everyone)

    def _barrier(self, location: Location, *place: int) -> Turn:
        self._stop = location, place
        return Turn.ARRIVED
