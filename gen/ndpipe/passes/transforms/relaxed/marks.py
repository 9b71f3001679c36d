"""Gives every float sum and product the licence that the pragma gives to some."""

from __future__ import annotations

from ndpipe.ir import Kernel, Op, Reorderable
from ndpipe.options import BuildOptions
from ndpipe.passes.transforms.rings import StatefulRewriter


def relax_floats(kernel: Kernel, options: BuildOptions) -> Kernel:
    return _Relax(kernel).run() if options.fp_relaxed else kernel


class _Relax(StatefulRewriter):
    def op(self, op: Op) -> Op:
        return self.copy(op, relaxed=True) if isinstance(op, Reorderable) else super().op(op)
