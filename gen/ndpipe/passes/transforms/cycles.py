"""Gives a slow operation the slack that a cycle of copied values was written to provide.

In `shift[K] = shift[0] + x`, followed by a shift, the sum is not needed for K iterations. Each copy
must be complete by the very next iteration, but a `Lagged` value can wait that long.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ndpipe.ir import (
    Add,
    Carried,
    Equal,
    Kernel,
    Lagged,
    Loop,
    Op,
    Select,
    every,
)
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.passes.analyses.recurrences import is_slow, recurrences

Gate = tuple[tuple[Op, bool], ...]
"""The value that each of these flags must have for a carried value to change."""


class Lag(NamedTuple):
    """A carried value is what `source` was, as many passes of the gate ago as there are copies."""

    source: Op
    gate: Gate
    iterations: int
    newer: Carried | None
    """The copy that it is taken from."""


def _gated(carried: Carried, value: Op) -> tuple[Op, Gate]:
    gate: Gate = ()
    while isinstance(value, Select) and carried in value.arms:
        gate += ((value.condition, value.if_clear is carried),)
        value = value.if_set if value.if_clear is carried else value.if_clear
    return value, gate


def lags(loop: Loop) -> dict[Carried, Lag]:
    """Values that only go round in a circle have none."""
    followers: dict[tuple[Op, Gate], list[Carried]] = defaultdict(list)
    steps = {carried: _gated(carried, value) for carried, value in loop.next.items()}
    for carried, step in steps.items():
        followers[step].append(carried)
    found = {
        carried: Lag(value, gate, 1, None)
        for carried, (value, gate) in steps.items()
        if not isinstance(value, Carried)
        or value not in steps
        or (steps[value][1], value.afresh) != (gate, carried.afresh)
    }
    pending = list(found)
    while pending:
        lag = found[newer := pending.pop()]
        for carried in (c for c in followers[newer, lag.gate] if c not in found):
            found[carried] = lag._replace(iterations=lag.iterations + 1, newer=newer)
            pending.append(carried)
    return found


def ring_cycles(kernel: Kernel) -> Kernel:
    loops = (loop for loop in every(Loop, kernel.body) if kernel.streams(loop))
    taps = {loop: found for loop in loops if (found := _slow_taps(loop))}
    return _Cycles(kernel, taps).run() if taps else kernel


def _slow_taps(loop: Loop) -> dict[Carried, list[Lag]]:
    """The old copies from which their own source is slowly computed, each with the newer ones."""
    behind = lags(loop)
    if all(lag.iterations == 1 for lag in behind.values()):
        return {}
    taps: dict[Carried, list[Lag]] = {}
    for cycle in recurrences(loop):
        for arg in (arg for op in cycle.leading_to(is_slow) for arg in op.args):
            if not isinstance(arg, Carried) or arg not in cycle:
                continue
            lag = behind.get(arg)
            # A gate that waits for the recurrence would put the ring's pointer on it.
            if lag and lag.newer and not any(flag in cycle for flag, _ in lag.gate):
                chain = taps[arg] = [lag]
                while newer := chain[-1].newer:
                    chain.append(behind[newer])
    return taps


class _Pointer(NamedTuple):
    turn: Carried
    full: Carried
    """It has been all the way round."""


class _Cycles(Rewriter):
    """The copies stay, for whatever else reads them."""

    def __init__(self, kernel: Kernel, taps: dict[Loop, dict[Carried, list[Lag]]]) -> None:
        super().__init__(kernel)
        self._taps = taps
        self._pointers: dict[tuple[Loop, int, Gate, Op | None], _Pointer] = {}
        self._steps: dict[Loop, list[tuple[Carried, Op, Gate]]] = defaultdict(list)
        """For each new carried value: what it takes on when its gate is passed."""
        self._open: list[Loop] = []
        self._rings: dict[Op, Lagged] = {}

    def enter(self, loop: Loop) -> None:
        self._open.append(loop)

    def _carry(self, start: Op, like: Carried) -> Carried:
        return self.b.append(Carried(start, like.afresh and self.value(like.afresh)))

    def _pointer(self, tap: Carried, lag: Lag) -> _Pointer:
        b, loop = self.b, self._open[-1]
        key = loop, lag.iterations, lag.gate, tap.afresh
        if key not in self._pointers:
            zero = b.const(0, (lag.iterations - 1).bit_length())
            turn, full = self._carry(zero, tap), self._carry(b.const(0, 1), tap)
            turn.name = full.name = tap.name
            last = b.binary(Equal, turn, lag.iterations - 1)
            skips = b.all(last, b.const(lag.iterations <= turn.mask, 1))
            self._steps[loop] += [
                (turn, b.select(skips, zero, b.binary(Add, turn, 1)), lag.gate),
                (full, b.any(full, last), lag.gate),
            ]
            self._pointers[key] = _Pointer(turn, full)
        return self._pointers[key]

    def _first_values(self, tap: Carried, chain: list[Lag]) -> Op:
        """From a shift register, as far as they differ."""
        starts = [tap.initial, *(lag.newer.initial for lag in chain if lag.newer)]
        while len(starts) > 1 and starts[-1] is starts[-2]:
            starts.pop()
        *earlier, value = map(self.value, starts)
        for start in reversed(earlier):
            behind, value = value, self._carry(start, tap)
            self._steps[self._open[-1]].append((value, behind, chain[0].gate))
        return value

    def op(self, op: Op) -> Op:
        taps = self._taps.get(self._open[-1], {}) if self._open else {}
        if not isinstance(op, Carried) or op not in taps:
            return super().op(op)
        b, lag = self.b, taps[op][0]
        turn, full = self._pointer(op, lag)
        blank, afresh = b.const(0, op.width), op.afresh and self.value(op.afresh)
        ring = self._rings[op] = b.append(Lagged(blank, afresh, turn=turn, distance=lag.iterations))
        give_name(ring, op.name)
        return b.select(full, ring, self._first_values(op, taps[op]))

    def still_carried(self, carried: Op) -> bool:
        return carried not in self._rings

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        again, following = super().turn(loop)
        for tap, (lag, *_) in self._taps.get(self._open.pop(), {}).items():
            self._steps[loop].append((self._rings[tap], self.value(lag.source), lag.gate))
        for carried, value, gate in self._steps[loop]:
            for flag, passes in reversed(gate):
                arms = (value, carried) if passes else (carried, value)
                value = self.b.select(self.value(flag), *arms)
            following[carried] = value
        return again, following
