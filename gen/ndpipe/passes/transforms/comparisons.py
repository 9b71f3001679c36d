"""Writes a float comparison on a recurrence as plain logic, as in a running maximum.

The operator would take a stage of its own. Here all that concerns the new value happens earlier,
and the carried one meets only a comparison of magnitudes.
"""

from __future__ import annotations

from ndpipe.hw.operators.format import FORMATS, keeps_subnormals
from ndpipe.ir import Effect, Equal, FloatCompare, Kernel, Loop, Op, UnsignedLess, Xor, every
from ndpipe.ir.bits import low_mask
from ndpipe.ir.rewrite import Rewriter
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.recurrences import is_slow, recurrences


def open_comparisons(kernel: Kernel, options: BuildOptions) -> Kernel:
    late: dict[Op, Op] = {}
    for loop in (loop for loop in every(Loop, kernel.body) if kernel.streams(loop)):
        for cycle in recurrences(loop) if any(every(FloatCompare, loop.body)) else ():
            slow = [op for op in cycle if is_slow(op) or isinstance(op, Effect)]
            found = {op: arg for op in slow for arg in op.args if arg in cycle}
            if all(
                isinstance(op, FloatCompare) and (op.a in cycle) != (op.b in cycle) for op in slow
            ):
                late |= found
    return _Comparisons(kernel, late, options).run() if late else kernel


class _Comparisons(Rewriter):
    def __init__(self, kernel: Kernel, late: dict[Op, Op], options: BuildOptions) -> None:
        super().__init__(kernel)
        self._late = late
        """For each comparison, the operand that the recurrence brings."""
        self._subnormals = options.subnormals

    def op(self, op: Op) -> Op:
        if op not in self._late:
            return super().op(op)
        b, turned = self.b, op.args[1] is self._late[op]
        late, early = map(self.value, op.args[::-1] if turned else op.args)
        less, greater = (self._below(late, early, negated=each) for each in (turned, not turned))
        unordered = b.any(self._is_nan(early), self._is_nan(late))
        same = b.all(b.binary(Equal, late, early), b.invert(self._is_nan(early)))
        equal = b.select(self._is_nonzero(early), same, b.invert(self._is_nonzero(late)))
        return b.concat([equal, greater, less, unordered])

    def _size(self, x: Op) -> Op:
        return self.b.slice(x, 0, x.width - 1)

    def _is_nan(self, x: Op) -> Op:
        infinity = low_mask(x.width - 1) & ~low_mask(FORMATS[x.width].fraction)
        return self.b.binary(UnsignedLess, self.b.const(infinity, x.width - 1), self._size(x))

    def _tiny(self, x: Op) -> Op:
        """The largest size that counts as zero."""
        flushed = not keeps_subnormals(x.width, self._subnormals)
        return self.b.const(low_mask(FORMATS[x.width].fraction) * flushed, x.width - 1)

    def _is_nonzero(self, x: Op) -> Op:
        return self.b.binary(UnsignedLess, self._tiny(x), self._size(x))

    def _below(self, late: Op, early: Op, *, negated: bool) -> Op:
        """Whether `late < early`, or with `negated` whether `-late < -early`."""
        b, bits = self.b, late.width - 1
        late_sign, early_sign = (b.binary(Xor, b.slice(x, bits, 1), negated) for x in (late, early))
        size, nonzero = self._size(early), self._is_nonzero(early)
        positive = b.all(nonzero, b.invert(early_sign), b.invert(self._is_nan(early)))
        # A positive number must stay under one size, and a negative one must pass another.
        under = b.binary(UnsignedLess, self._size(late), b.select(positive, size, b.const(0, bits)))
        least = b.concat([b.const(1, 1), b.select(nonzero, size, self._tiny(early))])
        least = b.select(positive, b.const(0, least.width), least)
        over = b.binary(UnsignedLess, least, b.concat([b.const(1, 1), self._size(late)]))
        return b.select(late_sign, b.all(over, b.invert(self._is_nan(late))), under)
