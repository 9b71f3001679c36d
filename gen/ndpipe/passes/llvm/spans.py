"""Shows LLVM the trip count of an unrolled loop such as `for (i = x - 1; i <= x + 1; i++)`.

Integers wrap, so LLVM cannot tell it. But the test before the loop has ruled out a span that
wraps, so the closing test may look at the distance to the bound instead, which runs through
constants. The two differ only if the counter steps past its type's end, and so misses the bound.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from ndpipe.frontend import parse
from ndpipe.frontend.llvm import Function, Instruction, IntType, Local, Scalar, Value
from ndpipe.ir.bits import signed

_LONGEST = 1 << 20
_UNROLLING = {"llvm.loop.unroll.full", "llvm.loop.unroll.count"}
_DEEPEST = 12
_ONE = ""

_Sum = Counter[str]
"""The factor of each value, and of `_ONE`."""


def count_spans(text: str) -> str:
    """`text` has been through loop rotation."""
    for function in parse(text).functions.values():
        for test in _Spans(function).closing_tests():
            start = re.search(rf'^define .*@"?{re.escape(function.name)}"?\(', text, re.MULTILINE)
            assert start
            line = rf'^  (%"?{re.escape(test.name)}"?) = icmp [su](\w+) (\w+) ([^,]+, [^,\n]+)'
            distance = f"%distance-{len(text)}"
            new = rf"  {distance} = sub \3 \4\n  \1 = icmp s\2 \3 {distance}, 0"
            rest = re.sub(line, new, text[start.end() :], count=1, flags=re.MULTILINE)
            text = text[: start.end()] + rest
    return text


class _Spans:
    def __init__(self, function: Function) -> None:
        self._code = [each for block in function.blocks for each in block.instructions]
        self._definitions = {each.name: each for each in self._code}

    def closing_tests(self) -> Iterator[Instruction]:
        for branch in self._code:
            if branch.loop and branch.operands and _UNROLLING & branch.loop.properties.keys():
                test = self._definition(branch.operands[0])
                if test and test.opcode == "icmp" and self._has_a_span(test):
                    yield test

    def _has_a_span(self, test: Instruction) -> bool:
        type = test.operands[0].type
        ordered = test.predicate not in ("eq", "ne")
        if not ordered or not isinstance(type, IntType) or type.bits < 32:
            return False
        for following, bound in (test.operands, test.operands[::-1]):
            step = self._sum(following)
            counter = self._definitions.get(next(filter(None, +step), "?"))
            if counter is None or counter.opcode != "phi" or not isinstance(bound, Local):
                continue
            starts = [value for value in counter.operands if value != following]
            if len(starts) == 1 and self._is_guarded(test, following, starts[0]):
                stride = self._distance(following, Local(type, counter.name))
                span = self._distance(bound, starts[0])
                return bool(stride and span is not None and stride * span >= 0)
        return False

    def _is_guarded(self, test: Instruction, following: Value, start: Value) -> bool:
        """Whether the same test is made of the counter's first value, as `for` and `while` do."""
        first = [start if each == following else each for each in test.operands]
        return any(
            other.predicate == test.predicate
            and all(self._distance(*pair) == 0 for pair in zip(other.operands, first, strict=True))
            for other in self._code
            if other.opcode == "icmp"
        )

    def _distance(self, a: Value, b: Value) -> int | None:
        """`a - b`, if that is a small constant."""
        difference = self._sum(a)
        difference.subtract(self._sum(b))
        constant = difference.pop(_ONE, 0)
        return None if any(difference.values()) or abs(constant) > _LONGEST else constant

    def _sum(self, value: Value, depth: int = 0) -> _Sum:
        if isinstance(value, Scalar) and isinstance(value.type, IntType):
            return _Sum({_ONE: signed(value.bits, value.type.bits)})
        step = self._definition(value)
        if step and step.opcode in ("add", "sub", "mul", "shl") and depth < _DEEPEST:
            a, b = (self._sum(operand, depth + 1) for operand in step.operands)
            if step.opcode in ("add", "sub"):
                (a.update if step.opcode == "add" else a.subtract)(b)
                return a
            if step.opcode == "mul" and len(a) * len(b) <= _DEEPEST:
                return _product(a, b)
            if step.opcode == "shl" and set(b) == {_ONE}:
                return _product(a, _Sum({_ONE: 1 << b[_ONE] % 64}))
        return _Sum({value.name if isinstance(value, Local) else repr(value): 1})

    def _definition(self, value: Value) -> Instruction | None:
        return self._definitions.get(value.name) if isinstance(value, Local) else None


def _product(a: _Sum, b: _Sum) -> _Sum:
    """A product of values counts as one more value."""
    result = _Sum()
    for x, times in a.items():
        for y, factor in b.items():
            result["*".join(sorted(filter(None, (x, y))))] += times * factor
    return result
