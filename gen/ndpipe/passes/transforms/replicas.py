"""Refuses a kernel that its SIMD lanes and compute units would give too many operations."""

from __future__ import annotations

import math

from ndpipe.frontend.limits import too_many_operations
from ndpipe.ir import Access, Kernel, Loop, Wiring, memories_in, walk
from ndpipe.options import Limits
from ndpipe.passes.analyses.variance import varying_in_lanes

_CONTROL = 64
"""What a compute unit's own counters and queues count as."""


def check_replicas(kernel: Kernel, limits: Limits) -> None:
    """Comes before the lanes are made."""
    signature = kernel.signature
    lanes = signature.simd
    units = (
        signature.compute_units
        if signature.kind != "autorun"
        else math.prod(signature.compute_shape)
    )
    varying = varying_in_lanes(kernel)
    causes = {f"{lanes:,} SIMD lanes": lanes > 1, f"{units:,} compute units": units > 1}
    each = _CONTROL + sum(m.attributes.get("numbanks", (0,))[0] for m in memories_in(kernel.body))
    for op in (op for op in walk(kernel.body) if not isinstance(op, Wiring)):
        each += lanes if op in varying or isinstance(op, Access) else 1
        # Each cycle that a loop is asked to wait takes a register and a gate.
        if isinstance(op, Loop) and (ii := op.hints.ii or 0):
            each += ii
            causes[f"`#pragma ii {ii}`"] = ii * units > limits.operations
    if each * units > limits.operations:
        named = " and ".join(cause for cause, holds in causes.items() if holds)
        what = f"'{signature.name}' has {each * units:,} operations{named and ', with '}{named}"
        raise too_many_operations(limits, signature.location, what)
