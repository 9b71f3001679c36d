"""Random expressions keep their values through the builder's folding and through narrowing."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from ir_interpreter import compute

from ndpipe.ir import (
    Add,
    And,
    Concat,
    Constant,
    Divide,
    Equal,
    FloatAdd,
    FloatCompare,
    FloatDiv,
    FloatMul,
    FloatResize,
    FloatSqrt,
    FloatToInt,
    Input,
    Kernel,
    Mul,
    Or,
    Select,
    ShiftLeft,
    ShiftRight,
    SignedLess,
    SignedShiftRight,
    SignExtend,
    Slice,
    Store,
    Sub,
    UnsignedLess,
    Xor,
    every,
)
from ndpipe.ir.bits import known_bits
from ndpipe.ir.build import Builder
from ndpipe.ir.evaluate import evaluate
from ndpipe.ir.verify import verify
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.transforms.narrow import narrow

SAME_WIDTH = [Add, Add, Sub, And, Or, Xor]
SHIFTS = [ShiftLeft, ShiftRight, SignedShiftRight]
COMPARISONS = [Equal, UnsignedLess, SignedLess]
WIDTHS = [1, 2, 3, 5, 8, 16, 32]
REPEATABLE = settings(max_examples=150, deadline=None, derandomize=True, database=None)
SEEDED = st.randoms(use_true_random=True)


def number(r, width):
    power = 1 << r.randrange(width)
    return r.choice([0, 1, -1, power, power - 1, -power, r.getrandbits(width)]) % (1 << width)


class Expression:
    """Operations just as they are drawn, with nothing simplified."""

    def __init__(self, r):
        self.r, self.ops = r, []
        self.root = self.value(r.choice([8, 16, 32]), 4)

    def add(self, op):
        self.ops.append(op)
        return op

    def leaf(self, width):
        r = self.r
        if (earlier := [op for op in self.ops if op.width == width]) and r.random() < 0.4:
            return r.choice(earlier)
        if r.random() < 0.5:
            return self.add(Constant(number(r, width), width))
        return self.add(Input(width, f"x{len(self.ops)}"))

    def value(self, width, depth):
        r = self.r
        if depth == 0 or r.random() < 0.2:
            return self.leaf(width)

        def make(kind, *widths, **fields):
            return self.add(kind(*(self.value(w, depth - 1) for w in widths), **fields))

        other, part, signs = r.choice(WIDTHS), r.randint(1, width), r.choices([False, True], k=2)
        choices = [
            *[lambda: make(r.choice(SAME_WIDTH), width, width)] * 4,
            lambda: make(r.choice(SHIFTS), width, r.choice([1, 2, 3, 6])),
            lambda: make(Mul, width, width, width=width),
            lambda: make(Mul, part, other, width=width, signed=tuple(signs)),
            lambda: make(Select, 1, width, width),
            lambda: make(
                Slice, width + other, width=width, start=r.choice([0, other, r.randrange(other)])
            ),
        ]
        if width == 1:
            choices += [lambda: make(r.choice(COMPARISONS), other, other)] * 6
        if part < width:
            zeros = [self.add(Constant(0, width - part))]
            choices += [
                lambda: make(SignExtend, part, width=width),
                lambda: make(lambda *parts: Concat(parts), part, width - part),
                lambda: self.add(Concat((self.value(part, depth - 1), *zeros))),
            ]
        if width % 2 == 0 and width > 2:
            choices.append(lambda: make(Divide, width // 2, width // 2, signed=signs[0]))
        return r.choice(choices)()

    def built(self):
        """A kernel that stores the expression, made by the builder."""
        b, new = Builder(), {}
        for op in self.ops:
            new[op] = b.make(op.with_operands(new.get))
        place = {"site": 0, "size": self.root.width // 8, "alignment": 1}
        b.append(Store(b.const(0, 32), b.const(1, 1), new[self.root], **place))
        return Kernel(SimpleNamespace(), b.region)

    def samples(self):
        """Inputs, each set with the value that it gives."""
        for _ in range(8):
            inputs = {op.register: number(self.r, op.width) for op in every(Input, self.ops)}
            yield inputs, values_of(self.ops, inputs)[self.root]


def values_of(ops, inputs):
    values = {}
    for op in (op for op in ops if not isinstance(op, Store)):
        args = [values[arg] for arg in op.args]
        values[op] = inputs[op.register] if isinstance(op, Input) else compute(op, args)
        assert not values[op] & op.zeros and not op.ones & ~values[op], f"{op}'s known bits"
    return values


def expressions(r):
    """Several for each of Hypothesis's examples, which cost more than an expression does."""
    return (Expression(r) for _ in range(10))


def stored(kernel, inputs):
    return values_of(kernel.body, inputs)[kernel.body[-1].data]


@REPEATABLE
@given(SEEDED)
def test_folding_and_narrowing_keep_the_value(r):
    for expression in expressions(r):
        folded = expression.built()
        narrowed = narrow(folded)
        verify(narrowed)
        narrowed.body.sort(key=lambda op: isinstance(op, Store))
        for inputs, wanted in expression.samples():
            assert stored(folded, inputs) == wanted
            assert stored(narrowed, inputs) == wanted


@REPEATABLE
@given(SEEDED)
def test_an_address_equals_its_sum_of_terms(r):
    for expression in expressions(r):
        kernel = expression.built()
        address = kernel.body[-1].data
        linear = Linearizer().of(address)
        inputs, wanted = next(expression.samples())
        values = values_of(kernel.body, inputs)
        terms = sum(factor * values[op] for op, factor in linear.terms)
        assert (linear.offset + terms) & address.mask == wanted
        assert terms % linear.alignment(1 << address.width) == 0


@REPEATABLE
@given(SEEDED)
def test_whatever_is_known_of_the_arguments_the_known_bits_hold(r):
    expression = Expression(r)
    for inputs, _ in expression.samples():
        values = values_of(expression.ops, inputs)
        for op in expression.ops:
            masks = [r.getrandbits(arg.width) | number(r, arg.width) for arg in op.args]
            pairs = zip(op.args, masks, strict=True)
            zeros, ones = known_bits(op, {a: (m & ~values[a], m & values[a]) for a, m in pairs}.get)
            assert not values[op] & zeros and not ones & ~values[op]


@REPEATABLE
@given(st.floats(width=32), st.floats(width=32))
def test_float_constants_fold_as_the_hardware_computes_or_not_at_all(x, y):
    bits = [int(np.float32(value).view(np.uint32)) for value in (x, y)]
    a = Input(32, "a")
    binary = [kind(a, a) for kind in (FloatAdd, FloatMul, FloatDiv)]
    unary = [FloatSqrt(a), FloatResize(a, 64)]
    unary += [FloatToInt(a, w, signed) for w in (8, 64) for signed in (False, True)]
    for op in [*binary, FloatCompare(a, a), *unary]:
        args = bits[: len(op.args)]
        assert evaluate(op, args) in (None, compute(op, args))
    assert evaluate(binary[0], [0x3F800000] * 2) == 0x40000000
