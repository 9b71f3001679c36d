"""Under `-fpc`, gives each chain of float sums, with the products that feed it, one operator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ndpipe.choices import choices_for
from ndpipe.ir import FloatAdd, FloatMul, FloatSum, Kernel, Loop, Op, RegionDemand, every, walk
from ndpipe.ir.floats import negated, negation_of
from ndpipe.ir.rewrite import Rewriter
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.recurrences import awaited
from ndpipe.passes.analyses.variance import varying_in_launch

_SELDOM = 32
"""The cycles from one item to the next, for code that runs once a launch."""


def contract_floats(kernel: Kernel, options: BuildOptions) -> Kernel:
    return _Contract(kernel, options).run() if options.fp_contract else kernel


class _Contract(Rewriter):
    """A sum is left alone if a loop waits for it, as the wide operator takes longer, or if it is so
    seldom busy that its operations will take turns at a few plain operators."""

    def __init__(self, kernel: Kernel, options: BuildOptions) -> None:
        super().__init__(kernel)
        loops = list(every(Loop, kernel.body))
        uses = Counter(arg for op in walk(kernel.body) for arg in op.args)
        uses.update(value for loop in loops for value in loop.next.values())
        varying, apart = varying_in_launch(kernel), awaited(kernel)
        self._inside: set[Op] = set()
        """The sums and products whose only use is as a term of another sum."""
        self._wide: set[Op] = set()
        for loop in (None, *loops):
            ops = loop.body if loop else kernel.body
            free = {op for op in ops if op in varying and op not in apart}
            sums = [op for op in free if isinstance(op, FloatAdd)]
            for arg in (arg for op in sums for arg in op.args):
                term = negation_of(arg) or arg
                # A negation uses its operand twice: the sign, and the rest.
                alone = uses[arg] == 1 and uses[term] == 1 + (term is not arg)
                if alone and term in free and _may_stay_wide(term):
                    self._inside.add(term)
            shapes = {op: self._shape(op) for op in sums if op not in self._inside}
            alike, period = Counter(shapes.values()), _period(kernel, loop, options)
            worthwhile = {s for s in alike if s[1:] != (0, 2) and 2 * alike[s] > period}
            self._wide.update(op for op, shape in shapes.items() if shape in worthwhile)

    def _shape(self, total: Op) -> tuple[int, int, int]:
        """Its width, products and addends."""
        kinds = Counter(term in self._inside for term, _ in self._terms(total))
        return total.width, kinds[True], kinds[False]

    def op(self, op: Op) -> Op:
        if op not in self._wide:
            return super().op(op)
        factors: list[Op] = []
        addends: list[Op] = []
        for term, subtracted in self._terms(op):
            first, *rest = map(self.value, term.args if term in self._inside else [term])
            signed = negated(self.b, first) if subtracted else first
            (factors if rest else addends).extend([signed, *rest])
        return self.b.make(FloatSum(tuple(factors), tuple(addends)))

    def _terms(self, total: Op) -> Iterator[tuple[Op, bool]]:
        """Each with whether it is subtracted."""
        pending = [(arg, False) for arg in reversed(total.args)]
        while pending:
            term, subtracted = pending.pop()
            if (plain := negation_of(term)) and plain in self._inside:
                term, subtracted = plain, not subtracted
            if isinstance(term, FloatAdd) and term in self._inside:
                pending += ((arg, subtracted) for arg in reversed(term.args))
            else:
                yield term, subtracted


def _period(kernel: Kernel, loop: Loop | None, options: BuildOptions) -> int:
    """About the cycles from one item of a region to the next that the scheduler will count on."""
    asked = choices_for(kernel.signature.name, options.choices).sharing
    if asked == 0:
        return 1
    if kernel.single and not loop:
        return _SELDOM

    def demand(region: Loop | None) -> RegionDemand:
        return kernel.demands.get(region and region.number, RegionDemand())

    inner = (op for op in (loop.body if loop else kernel.body) if isinstance(op, Loop))
    beats = max(demand(loop).streamed // (options.bus_bits // 8), 1)
    trips = (demand(op).fewest_trips for op in inner if not op.grouped)
    return max(beats * (asked or 1), max(trips, default=0) // 2)


def _may_stay_wide(op: Op) -> bool:
    """The difference of two plain numbers is often meant to cancel, as in a compensated sum. A
    wide sum would then keep too little of the terms that follow."""
    if not isinstance(op, FloatAdd):
        return isinstance(op, FloatMul)
    terms = [negation_of(arg) or arg for arg in op.args]
    difference = any(map(negation_of, op.args))
    return not difference or any(isinstance(term, FloatMul) for term in terms)
