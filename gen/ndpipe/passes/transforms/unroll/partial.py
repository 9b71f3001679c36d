"""Unrolls a loop as `#pragma unroll N` asks, with no second loop for the remainder.

In the last iteration, the copies of the body that lie past the end have their effects off. Their
accesses still merge with the others, as lanes that are disabled.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ndpipe.ir import (
    Add,
    Carried,
    Comparison,
    Equal,
    Kernel,
    Loop,
    Op,
    Result,
    SignedLess,
    Slice,
    Sub,
    UnsignedLess,
    conjuncts,
    every,
    without_inversion,
)
from ndpipe.ir.bits import signed
from ndpipe.ir.build import Builder
from ndpipe.ir.rewrite import give_name
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.analyses.loops import changing_values, with_inputs
from ndpipe.passes.analyses.recurrences import recurrences
from ndpipe.passes.analyses.reductions import is_reduction
from ndpipe.passes.transforms.unroll.copying import Unroller


def unroll_in_part(kernel: Kernel, options: BuildOptions) -> Kernel:
    if all(loop.hints.unroll is None for loop in every(Loop, kernel.body)):
        return kernel
    unroller = _InPart(kernel)
    unroller.b = Builder(limits=options.limits)
    return unroller.run()


class _Count(NamedTuple):
    """An exit test that lets the loop go on while `counter + offset` has not reached a bound."""

    test: Op
    counter: Carried
    offset: int
    step: int
    bound: Op | None
    """None for 0."""
    kind: type[Comparison]
    inclusive: bool


def _step(loop: Loop, carried: Op) -> int:
    """0 unless it is a counter."""
    if not isinstance(carried, Carried) or carried not in loop.next:
        return 0
    following = Linearizer().of(loop.next[carried])
    return signed(following.offset, carried.width) if list(following.terms) == [(carried, 1)] else 0


def _count(loop: Loop, test: Op) -> _Count | None:
    plain, holds = without_inversion(test)
    if isinstance(plain, Slice) and plain.start == plain.x.width - 1:
        kind, left, right = SignedLess, plain.x, None
    elif isinstance(plain, Comparison):
        kind, left, right = type(plain), plain.a, plain.b
    else:
        return None
    changing = changing_values(loop)
    for moving, bound, rises in ((left, right, holds), (right, left, not holds)):
        if moving is None or bound in changing or len((line := Linearizer().of(moving)).terms) != 1:
            continue
        ((counter, factor),) = line.terms
        step = _step(loop, counter) if factor == 1 and counter.width == moving.width else 0
        if step and isinstance(counter, Carried):
            inclusive = not holds and kind is not Equal
            found = _Count(test, counter, line.offset, step, bound, kind, inclusive)
            heads_for_it = not holds if kind is Equal else rises == (step > 0)
            return found if heads_for_it and _cannot_miss(found) else None
    return None


def _cannot_miss(count: _Count) -> bool:
    """Whether the counter stops before it wraps. An `int` that would wrap is taken to stop too."""
    overshoot = abs(count.step) - (not count.inclusive)
    if count.kind is not UnsignedLess or count.bound is None:
        return not overshoot or (count.kind is SignedLess and count.counter.width >= 32)
    return overshoot <= (
        count.bound.mask - count.bound.most if count.step > 0 else count.bound.ones
    )


class _InPart(Unroller):
    def loop(self, loop: Loop) -> Loop:
        if (copies := loop.hints.unroll) is None:
            return super().loop(loop)
        assert loop.alive
        b, tests = self.b, self.exit_tests(loop)
        count = next(filter(None, (_count(loop, test) for test in tests)), None)
        span = count and self._span(loop, count)
        b.location = loop.location
        b.open_region()
        state: dict[Carried, Op] = {}
        carried = {old: b.append(Carried(self.value(old.initial))) for old in loop.next}
        for old, new in carried.items():
            state[old] = new
            give_name(new, old.name)
        following: dict[Carried, Op] = {}
        masks = [b.const(1, 1)] * (copies + 1)
        last_test: list[Op] = []
        if count and span:
            tests.remove(count.test)
            if span.constant and -(-span.constant // abs(count.step)) % copies == 0:
                last_test = [count.test]  # With no remainder it serves, and bounds the counter.
            else:
                masks = copy_masks(b, span, abs(count.step), copies, following)
        going, totals = b.const(1, 1), self._totals(loop)
        for k, mask in enumerate(masks[:-1]):
            runs = b.all(going, mask)
            before = state | {loop.alive: b.all(carried[loop.alive], runs)}
            state = self.iterate(loop, before)
            # A total that stands still in the copies past the end needs no other way out.
            for total in totals:
                state[total] = b.select(runs, state[total], before[total])
            self.note_results(loop, runs if k else None)
            going = b.all(going, *map(self.value, tests))
        final = {loop.next[total]: state[total] for total in totals}
        self.leaving |= {r: final[r.value] for r in self.results[loop] if r.value in final}
        going = b.all(going, masks[-1], *map(self.value, last_test))
        again = state[loop.alive] = b.all(carried[loop.alive], going)
        following |= {new: state[old] for old, new in carried.items()}
        hints = replace(loop.hints, unroll=None, rolled=True)
        new = Loop(loop.number, b.close_region(), again, following, loop.grouped, hints)
        new.alive = carried[loop.alive]
        return self.numbered(b.append(new), loop)

    def op(self, op: Op) -> Op:
        if isinstance(op, Result) and op.loop.hints.unroll:
            return self.copy(op, value=self.leaving[op])
        return super().op(op)

    def _totals(self, loop: Loop) -> list[Carried]:
        wanted = {result.value for result in self.results[loop]}
        return [
            op
            for cycle in recurrences(loop)
            for op in cycle
            if isinstance(op, Carried) and loop.next[op] in wanted and not _step(loop, op)
            if op is not loop.alive and is_reduction(op, loop.next[op], cycle)
        ]

    def _span(self, loop: Loop, count: _Count) -> Op | None:
        """An iteration runs if the counter has moved by less than this since the first.

        None unless the first is tested like the others, as it is by `for` and `while`.
        """
        assert loop.alive
        b, width = self.b, count.counter.width
        self.region(with_inputs(loop, filter(None, [count.bound])))
        b.location = loop.location
        bound = self.value(count.bound) if count.bound else b.const(0, width)
        first = b.binary(Add, self.value(count.counter.initial), count.offset - count.step)
        low, high = (first, bound) if count.step > 0 else (bound, first)
        if count.kind is Equal:
            test = b.invert(b.binary(Equal, first, bound))
        elif count.inclusive:
            test = b.invert(b.binary(count.kind, high, low))
        else:
            test = b.binary(count.kind, low, high)
        if test.constant != 1 and test not in conjuncts(self.value(loop.alive.initial)):
            return None
        return b.binary(Add, b.zext(b.binary(Sub, high, low), width + 3), count.inclusive)


def copy_masks(
    b: Builder, span: Op, step: int, copies: int, following: dict[Carried, Op]
) -> list[Op]:
    """Whether each copy runs, and then whether the loop goes on.

    An iteration runs if the steps before it add up to less than `span`.
    """
    span = b.zext(span, max(span.width, (copies * step).bit_length() + 2))
    moved = b.append(Carried(b.const(0, span.width)))
    ahead = [b.binary(Add, moved, k * step) for k in range(1, copies + 1)]
    following[moved] = ahead[-1]
    always = 1 if span.constant is None else (span.constant - 1) // step % copies + 1
    return [b.const(1, 1)] * always + [b.binary(SignedLess, x, span) for x in ahead[always - 1 :]]
