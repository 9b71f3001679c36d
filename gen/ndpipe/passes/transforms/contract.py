"""Under `-fpc`, gives each chain of float sums, with the products that feed it, one operator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ndpipe.ir import FloatAdd, FloatMul, FloatSum, Kernel, Loop, Op, every, walk
from ndpipe.ir.floats import negated, negation_of
from ndpipe.ir.rewrite import Rewriter
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.recurrences import awaited
from ndpipe.passes.analyses.variance import varying_in_launch


def contract_floats(kernel: Kernel, options: BuildOptions) -> Kernel:
    return _Contract(kernel).run() if options.fp_contract else kernel


class _Contract(Rewriter):
    """A sum is left alone if a loop waits for it, as the wide operator takes longer."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        loops = list(every(Loop, kernel.body))
        uses = Counter(arg for op in walk(kernel.body) for arg in op.args)
        uses.update(value for loop in loops for value in loop.next.values())
        self._apart, varying = awaited(kernel), varying_in_launch(kernel)
        self._inside: set[Op] = set()
        """The sums and products whose only use is as a term of another sum."""
        for region in map(set, (kernel.body, *(loop.body for loop in loops))):
            for op in (op for op in region if isinstance(op, FloatAdd) and op not in self._apart):
                for arg in op.args:
                    term = negation_of(arg) or arg
                    # A negation uses its operand twice: the sign, and the rest.
                    alone = uses[arg] == 1 and uses[term] == 1 + (term is not arg)
                    beside = term in region and (term in varying) == (op in varying)
                    if alone and beside and term not in self._apart and _may_stay_wide(term):
                        self._inside.add(term)

    def op(self, op: Op) -> Op:
        if not isinstance(op, FloatAdd) or op in self._inside or op in self._apart:
            return super().op(op)
        factors: list[Op] = []
        addends: list[Op] = []
        for term, subtracted in self._terms(op):
            first, *rest = map(self.value, term.args if term in self._inside else [term])
            (factors if rest else addends).extend(
                [negated(self.b, first) if subtracted else first, *rest]
            )
        if not factors and len(addends) == 2:
            return super().op(op)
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


def _may_stay_wide(op: Op) -> bool:
    """The difference of two plain numbers is often meant to cancel, as in a compensated sum. A
    wide sum would then keep too little of the terms that follow."""
    if not isinstance(op, FloatAdd):
        return isinstance(op, FloatMul)
    terms = [negation_of(arg) or arg for arg in op.args]
    difference = any(map(negation_of, op.args))
    return not difference or any(isinstance(term, FloatMul) for term in terms)
