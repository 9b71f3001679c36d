"""The order in which one kernel's candidates are tried.

Every move of the untuned kernel is tried first. A descent then starts from each of the best few,
and a last one from the best candidate of all.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ndpipe.report.cost import Area, Bound
from ndpipe.tuning.moves import Kind, Setting

_STARTS = 3
_SHARE = 0.4
"""Of the time that is left, for each descent but the last."""
_PATIENCE = 16
"""Candidates in a row that are no better, after which a descent ends."""
_HOPE, _HARM = 0.9, 1.1
"""What a move is expected to leave of a score: before it has been tried, and at worst."""
_SLOWER = 4
"""A candidate may take this many times as long to schedule as the one that it came from."""
_MOST_LOAD = 1.4
"""A candidate that is expected to take more of the budget is not worth scheduling."""


@dataclass(frozen=True)
class Costed:
    """One kernel with one setting."""

    setting: Setting
    cycles: tuple[float, ...]
    """In each step of the sample, times its weight."""
    bus: tuple[float, ...]
    bounds: Mapping[Bound, float]
    area: Area

    @property
    def figures(self) -> Hashable:
        return self.cycles, *self.area.values()


class Evaluated(NamedTuple):
    costed: Costed | None
    """None if it cannot be built."""
    onward: list[tuple[Kind, Setting]]
    seconds: float
    """Of the processor."""


class _Move(NamedTuple):
    """With the figures of the candidate that it starts from."""

    kind: Kind
    setting: Setting
    score: float
    load: float
    seconds: float


class Descents:
    def __init__(
        self,
        evaluate: Callable[[Setting], Evaluated],
        rate: Callable[[Costed], tuple[float, float]],
        seconds: float,
        deadline: float,
    ) -> None:
        """`rate` gives a score, which is to be low, and the share of the budget that it takes."""
        self._evaluate, self._rate, self._deadline = evaluate, rate, deadline
        self.seconds = seconds
        """Those that are left."""
        self._found: dict[Hashable, tuple[Costed, list[_Move]]] = {}
        self._tried: set[Setting] = set()
        self._gains: dict[Kind, float] = {}
        self._growth: dict[Kind, float] = {}
        """What the last move of each kind has done to the score, and to the load."""

    def explore(self, root: Evaluated) -> list[Costed]:
        starts: dict[Kind, list[_Move]] = {}
        for move in self._add(root):
            if self._is_open(move) and (onward := self._take(move)):
                starts[move.kind[:2]] = min(starts.get(move.kind[:2], onward), onward, key=_score)
        # What has not helped so far may do so once another bound is out of the way.
        hopes = {kind: min(gain, _HOPE) for kind, gain in self._gains.items()}
        for start in sorted(starts.values(), key=_score)[:_STARTS]:
            self._descend(start, hopes, self.seconds * (1 - _SHARE))
        if every := [onward for _, onward in self._found.values() if onward]:
            self._descend(min(every, key=_score), hopes, 0)
        return [costed for costed, _ in self._found.values()]

    def _descend(self, waiting: list[_Move], hopes: Mapping[Kind, float], floor: float) -> None:
        """Takes the move that promises the best score, going by the last of its kind."""
        self._gains, best, in_vain = dict(hopes), _score(waiting), 0
        while in_vain < _PATIENCE and self.seconds > floor:
            if not (waiting := [move for move in waiting if self._is_open(move)]):
                break
            onward = self._take(min(waiting, key=self._promise))
            waiting, in_vain = waiting + onward, in_vain + 1
            if onward and _score(onward) < 0.99 * best:
                best, in_vain = _score(onward), 0

    def _promise(self, move: _Move) -> float:
        """A move that broke the budget from a large candidate may still suit a smaller one."""
        gain, growth = self._gains.get(move.kind, _HOPE), self._growth.get(move.kind, 1)
        return _penalised(move.score * gain, move.load * growth)

    def _is_open(self, move: _Move) -> bool:
        growth = self._growth.get(move.kind, 1)
        return (
            move.setting not in self._tried
            and (growth <= 1 or move.load * growth <= _MOST_LOAD)
            and _SLOWER * move.seconds < self.seconds
            and time.monotonic() < self._deadline
        )

    def _take(self, move: _Move) -> list[_Move]:
        self._tried.add(move.setting)
        result = self._evaluate(move.setting)
        self.seconds -= result.seconds
        score, load = self._rate(result.costed) if result.costed else (2 * move.score, move.load)
        # A move that harms here may help elsewhere, so it is not written off.
        self._gains[move.kind] = min(score / move.score, _HARM)
        self._growth[move.kind] = load / move.load
        return self._add(result)

    def _add(self, result: Evaluated) -> list[_Move]:
        """Gives the moves that lead on, unless the candidate is nothing new."""
        if not (costed := result.costed) or costed.figures in self._found:
            return []
        self._tried.add(costed.setting)
        onward = [_Move(*move, *self._rate(costed), result.seconds) for move in result.onward]
        self._found[costed.figures] = costed, onward
        return onward


def _penalised(score: float, load: float) -> float:
    return score * max(load, 1) ** 3


def _score(onward: list[_Move]) -> float:
    return _penalised(onward[0].score, onward[0].load)
