"""Builds the tests that tell, once for each launch, whether its values allow a dependence."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ndpipe.ir import Add, Input, Kernel, Mul, Op, Sub, every
from ndpipe.ir.build import Builder
from ndpipe.passes.analyses.linear import INDEX_BITS
from ndpipe.passes.analyses.meetings import Condition, Inequality
from ndpipe.runtime.registers import DISJOINT


def add_launch_test(kernel: Kernel, conditions: Iterable[Condition]) -> Op:
    """A flag in the kernel's setup, which is set in a launch that meets any of the conditions."""
    b = Builder()
    b.location = kernel.signature.location
    cases = sorted({case for condition in conditions for case in condition})
    flag = b.any(*(b.all(*(_holds(b, test) for test in case)) for case in cases))
    kernel.setup += b.region
    if any(op.register == DISJOINT for op in every(Input, b.region)):
        kernel.signature = replace(kernel.signature, asks_disjoint=True)
    return flag


def _holds(b: Builder, test: Inequality) -> Op:
    """With enough bits that the sum cannot wrap."""
    largest = abs(test.constant) + sum(abs(factor) << bits for _, bits, factor in test.terms)
    width = largest.bit_length() + 1
    total = b.const(test.constant, width)
    for register, bits, factor in test.terms:
        value = (b.sext if bits >= INDEX_BITS else b.zext)(b.make(Input(bits, register)), width)
        total = b.binary(Add if factor > 0 else Sub, total, b.binary(Mul, value, abs(factor)))
    return b.invert(b.slice(total, width - 1, 1))
