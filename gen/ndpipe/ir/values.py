"""The operations that only compute: inputs, wiring, and integer and floating-point arithmetic."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from ndpipe.ir.op import Op, operation


@operation
class Input(Op):
    """A register that the host sets."""

    width: int
    register: str


@operation
class Head(Op):
    """A field that comes with each work-item or iteration into its region."""

    width: int
    field: str


@operation
class Position(Op):
    """Where the work-item stands in its group."""

    width: int
    field: str
    """`x`, `y` or `z` of the local ID, `index` or `last`. `lane` and `row` are the bits of the ID
    below `x` and `y`, which tell SIMD lanes apart."""
    stretch: int = 0
    """Tells apart the same field on two sides of a barrier."""


@operation
class FirstLane(Op):
    """`x` as the first lane of a row (`field` is `lane`) or of a column (`row`) has it."""

    operands = ("x",)
    x: Op
    field: str

    def result_width(self) -> int:
        return self.x.width


class Wiring(Op):
    """It costs no logic and no time, so it is repeated wherever it is used."""


@operation
class Constant(Wiring, mnemonic="const"):
    value: int
    width: int

    @property
    def constant(self) -> int:
        return self.value


@operation
class Slice(Wiring):
    operands = ("x",)
    x: Op
    start: int
    width: int

    def widths_agree(self) -> bool:
        return self.start + self.width <= self.x.width


@operation
class Concat(Wiring):
    operands = ("parts",)
    parts: tuple[Op, ...]
    """The lowest first."""

    def result_width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def placed(self) -> Iterator[tuple[Op, int]]:
        """Each part, with the bit at which it starts."""
        starts = accumulate((part.width for part in self.parts), initial=0)
        return zip(self.parts, starts, strict=False)


@operation
class SignExtend(Wiring, mnemonic="sext"):
    operands = ("x",)
    x: Op
    width: int


@operation
class Binary(Op):
    """Its two operands are equally wide."""

    operands = ("a", "b")
    a: Op
    b: Op

    def result_width(self) -> int:
        return self.a.width

    def widths_agree(self) -> bool:
        return self.a.width == self.b.width


class Add(Binary): ...


class Sub(Binary): ...


class Bitwise(Binary): ...


class And(Bitwise): ...


class Or(Bitwise): ...


class Xor(Bitwise): ...


class Comparison(Binary):
    def result_width(self) -> int:
        return 1


class Equal(Comparison, mnemonic="eq"): ...


class UnsignedLess(Comparison, mnemonic="ult"): ...


class SignedLess(Comparison, mnemonic="slt"): ...


@operation
class Mul(Op):
    """The low `width` bits of a product. Its factors may have any widths."""

    operands = ("a", "b")
    a: Op
    b: Op
    width: int
    signed: tuple[bool, bool] = (False, False)


@operation
class Divide(Binary):
    """The quotient, with the remainder above it."""

    signed: bool

    def result_width(self) -> int:
        return 2 * self.a.width


@operation
class Shift(Op):
    operands = ("x", "distance")
    x: Op
    distance: Op
    """Of any width."""

    def result_width(self) -> int:
        return self.x.width


class ShiftLeft(Shift, mnemonic="shl"): ...


class ShiftRight(Shift, mnemonic="lshr"): ...


class SignedShiftRight(Shift, mnemonic="ashr"): ...


@operation
class Select(Op):
    operands = ("condition", "if_set", "if_clear")
    condition: Op
    if_set: Op
    if_clear: Op

    def result_width(self) -> int:
        return self.if_set.width

    def widths_agree(self) -> bool:
        return (self.condition.width, self.if_clear.width) == (1, self.width)

    @property
    def arms(self) -> tuple[Op, Op]:
        return self.if_set, self.if_clear


@operation
class Reorderable(Binary):
    relaxed: bool = False
    """The user allows it to be taken as associative."""


class FloatAdd(Reorderable, mnemonic="fadd"): ...


class FloatMul(Reorderable, mnemonic="fmul"): ...


class FloatDiv(Binary, mnemonic="fdiv"): ...


class FloatCompare(Binary, mnemonic="fcmp"):
    """From bit 0: equal, greater, less, unordered."""

    def result_width(self) -> int:
        return 4


@operation
class FloatSqrt(Op, mnemonic="fsqrt"):
    operands = ("x",)
    x: Op

    def result_width(self) -> int:
        return self.x.width


@operation
class FloatSum(Op, mnemonic="fsum"):
    """A sum of products and of plain numbers that stays wide until its one rounding. Its last
    bits may differ from those of separate operations."""

    operands = ("factors", "addends")
    factors: tuple[Op, ...]
    """Two for each product."""
    addends: tuple[Op, ...]

    def result_width(self) -> int:
        return self.args[0].width

    def widths_agree(self) -> bool:
        return len(self.factors) % 2 == 0 and all(arg.width == self.width for arg in self.args)


@operation
class Convert(Op):
    operands = ("x",)
    x: Op
    width: int


@operation
class FloatToInt(Convert, mnemonic="ftoi"):
    signed: bool


@operation
class IntToFloat(Convert, mnemonic="itof"):
    signed: bool


class FloatResize(Convert, mnemonic="fresize"): ...


@operation
class Operator(Op):
    """A function of the library that has a hardware block of its own."""

    operands = ("inputs",)
    function: str
    inputs: tuple[Op, ...]
    width: int


def inverse_of(op: Op) -> Op | None:
    """The value of which `op` is the bitwise complement."""
    return op.a if isinstance(op, Xor) and op.b.constant == op.mask else None


def without_inversion(flag: Op) -> tuple[Op, bool]:
    """A flag, and the value that it has when the given one is set."""
    plain = inverse_of(flag)
    return (plain, False) if plain else (flag, True)


def implies(condition: Op, other: Op) -> bool:
    """Whether one flag is the AND of another and any more."""
    return other.constant == 1 or set(conjuncts(other)) <= set(conjuncts(condition))


def conjuncts(condition: Op) -> list[Op]:
    """The flags whose AND is `condition`."""
    seen: dict[Op, None] = {}
    pending = [condition]
    while pending:
        op = pending.pop()
        if isinstance(op, And) and op not in seen:
            pending += op.args
        seen[op] = None
    return [op for op in seen if not isinstance(op, And)]
