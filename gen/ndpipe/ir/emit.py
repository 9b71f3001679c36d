"""Appends operations to regions, folding wiring and constants and sharing equal operations."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import reduce
from typing import TypeVar

from ndpipe.errors import Location
from ndpipe.frontend.limits import too_many_operations
from ndpipe.ir import (
    Add,
    And,
    Binary,
    Bitwise,
    Carried,
    Concat,
    Constant,
    Effect,
    Equal,
    Input,
    Mul,
    Op,
    Or,
    Result,
    Select,
    Shift,
    SignExtend,
    Slice,
    Wiring,
    Xor,
)
from ndpipe.ir.bits import known_bits, low_mask
from ndpipe.ir.evaluate import evaluate
from ndpipe.options import Limits

_Op = TypeVar("_Op", bound=Op)


class Emitter:
    """Appends to the innermost open region. New operations get the current `location`.

    A `sealed` one never answers with an operation of an enclosing region, but the outermost.
    One with `limits` refuses to make more operations than they allow.
    """

    def __init__(self, *, sealed: bool = False, limits: Limits | None = None) -> None:
        self._limits, self._made = limits, 0
        self._sealed = sealed
        self.location: Location | None = None
        self._regions: list[list[Op]] = [[]]
        self._shared: list[dict[Hashable, Op]] = [{}]
        self._depths: dict[Op, int] = {}

    @property
    def region(self) -> list[Op]:
        return self._regions[-1]

    def open_region(self) -> None:
        self._regions.append([])
        self._shared.append({})

    def close_region(self) -> list[Op]:
        self._shared.pop()
        return self._regions.pop()

    def append(self, op: _Op) -> _Op:
        """For an effect or a carried value, which nothing else can stand for."""
        op.location = self.location
        return self._place(op, -1)

    def make(self, op: Op) -> Op:
        """Any new operation, or a simpler one with the same value."""
        if isinstance(op, Effect | Carried):
            return self.append(op)
        if op.width == 0:
            return self.const(0, 0)
        match op:
            case Slice():
                return self.slice(op.x, op.start, op.width)
            case Concat():
                return self.concat(op.parts)
            case SignExtend():
                return self.sext(op.x, op.width)
            case Result() if self._depths[op.value] < len(self._regions):
                return op.value
            case Add() | Bitwise() | Equal() if isinstance(op.a, Constant):
                op = type(op)(op.b, op.a)
            case _:
                pass
        op.location = self.location
        constants = [arg.value for arg in op.args if isinstance(arg, Constant)]
        if constants and len(constants) == len(op.args):
            value = evaluate(op, constants)
            if value is not None:
                return self.const(value, op.width)
        return self.simplify(op) or self._share(op)

    def simplify(self, op: Op) -> Op | None:
        """A cheaper way to the value of `op`, which is not yet in any region."""
        return None

    def outermost(self, op: Op) -> Op:
        """An operation with no operands, in the kernel's own region."""
        return self._share(op, 0) if op.width else self.const(0, 0)

    def const(self, value: int, width: int) -> Op:
        return self._share(Constant(value & low_mask(width), width))

    def slice(self, x: Op, start: int, width: int) -> Op:
        if width == x.width:
            return x
        if width == 0 or isinstance(x, Constant):
            return self.const(x.ones >> start, width)
        if isinstance(x, Slice):
            return self.slice(x.x, x.start + start, width)
        if isinstance(x, SignExtend):
            start = min(start, x.x.width - 1)
            return self.sext(self.slice(x.x, start, min(width, x.x.width - start)), width)
        if isinstance(x, Concat):
            parts: list[Op] = []
            for part in x.parts:
                low, high = max(start, 0), min(start + width, part.width)
                if low < high:
                    parts.append(self.slice(part, low, high - low))
                start -= part.width
            return self.concat(parts)
        return self._wire(Slice(x, start, width))

    def concat(self, parts: Iterable[Op]) -> Op:
        flat: list[Op] = []
        for whole in parts:
            for part in whole.parts if isinstance(whole, Concat) else (whole,):
                if flat and (joined := self._join(flat[-1], part)):
                    flat[-1] = joined
                elif part.width:
                    flat.append(part)
        if len(flat) < 2:
            return flat[0] if flat else self.const(0, 0)
        return self._wire(Concat(tuple(flat)))

    def sext(self, x: Op, width: int) -> Op:
        if width <= x.width:
            return self.slice(x, 0, width)
        if x.zeros >> (x.width - 1):
            return self.zext(x, width)
        return self._wire(SignExtend(x.x if isinstance(x, SignExtend) else x, width))

    def zext(self, x: Op, width: int) -> Op:
        """Pads with zeros, or cuts off the top."""
        if width <= x.width:
            return self.slice(x, 0, width)
        return self.concat([x, self.const(0, width - x.width)])

    def split(self, x: Op, count: int) -> list[Op]:
        width = x.width // count
        return [self.slice(x, k * width, width) for k in range(count)]

    def binary(self, kind: type[Binary | Shift | Mul], a: Op, b: Op | int) -> Op:
        b = self.const(b, a.width) if isinstance(b, int) else b
        return self.make(kind(a, b, a.width) if issubclass(kind, Mul) else kind(a, b))

    def invert(self, x: Op) -> Op:
        return self.binary(Xor, x, -1)

    def select(self, condition: Op, if_set: Op, if_clear: Op) -> Op:
        return self.make(Select(condition, if_set, if_clear))

    def all(self, *flags: Op) -> Op:
        return reduce(lambda a, b: self.binary(And, a, b), flags, self.const(1, 1))

    def any(self, *flags: Op) -> Op:
        distinct = list(dict.fromkeys(flags))
        if len(distinct) > 2:
            return self.invert(self.binary(Equal, self.concat(distinct), 0))
        return reduce(lambda a, b: self.binary(Or, a, b), distinct, self.const(0, 1))

    def _wire(self, op: Wiring) -> Op:
        op.location = self.location
        return self._share(op)

    def _place(self, op: _Op, depth: int) -> _Op:
        self._made += not isinstance(op, Wiring)
        if self._limits and self._made > self._limits.operations and self.location:
            what = "by this line the kernel has too many operations"
            raise too_many_operations(self._limits, self.location, what)
        self._regions[depth].append(op)
        self._depths[op] = depth % len(self._regions)
        return op

    def _share(self, op: Op, depth: int = -1) -> Op:
        key = op.identity
        for shared in (self._shared[0], self._shared[-1]) if self._sealed else self._shared:
            if key in shared:
                return shared[key]
        op.zeros, op.ones = known_bits(op, lambda arg: (arg.zeros, arg.ones))
        if not isinstance(op, Constant) and op.zeros | op.ones == op.mask:
            return self.const(op.ones, op.width)
        depth = 0 if isinstance(op, Constant | Input) else depth
        self._shared[depth][key] = op
        return self._place(op, depth)

    def _join(self, low: Op, high: Op) -> Op | None:
        """One operation for two neighbouring parts of a concatenation, if there is one."""
        width = low.width + high.width
        match low, high:
            case Constant(), Constant():
                return self.const(low.value | high.value << low.width, width)
            case Slice(), Slice() if low.x is high.x and low.start + low.width == high.start:
                return self.slice(low.x, low.start, width)
            case _:
                return None
