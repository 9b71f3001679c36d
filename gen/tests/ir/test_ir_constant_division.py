"""Division by a constant needs no divider, and gives what the divider would."""

import random
from types import SimpleNamespace

import pytest
from ir_interpreter import as_signed, compute

from ndpipe.ir import Divide, Input, Kernel, Mul, Store
from ndpipe.ir.build import Builder
from ndpipe.ir.verify import verify
from ndpipe.passes.transforms.dead import remove_dead
from ndpipe.passes.transforms.narrow import narrow


def divided(bits, width, divisor, signed):
    """The operations that divide an input of `bits`, once it is extended to `width`.

    `signed` is empty for an unsigned division. For a signed one it tells how the input is extended.
    """
    b = Builder()
    x = (b.sext if signed == "sext" else b.zext)(b.outermost(Input(bits, "x")), width)
    both = b.make(Divide(x, b.const(divisor, width), bool(signed)))
    stored = b.zext(both, 128)
    b.append(Store(b.const(0, 32), b.const(1, 1), stored, site=0, size=16, alignment=1))
    kernel = remove_dead(narrow(Kernel(SimpleNamespace(), b.region)))
    verify(kernel)
    assert all(not isinstance(op, Divide) for op in kernel.body)
    return kernel.body


def check(bits, width, divisor, signed, inputs):
    *ops, store = divided(bits, width, divisor, signed)
    divider = Divide(Input(width, "a"), Input(width, "b"), bool(signed))
    for x in inputs:
        values = {}
        for op in ops:
            values[op] = x if isinstance(op, Input) else compute(op, [values[a] for a in op.args])
        wide = as_signed(x, bits) % (1 << width) if signed == "sext" else x
        wanted = compute(divider, [wide, divisor % (1 << width)])
        assert values[store.data] == wanted, f"{x} / {divisor}"


SIGNS = ["", "sext", "zext"]


@pytest.mark.parametrize("signed", SIGNS)
@pytest.mark.parametrize(("bits", "width"), [(1, 1), (2, 2), (5, 5), (3, 6)])
def test_every_small_case(bits, width, signed):
    for divisor in range(1 << width):
        check(bits, width, divisor, signed, range(1 << bits))


@pytest.mark.parametrize("signed", SIGNS)
@pytest.mark.parametrize(("bits", "width"), [(8, 32), (16, 16), (32, 32), (32, 64), (64, 64)])
def test_wide_numbers_near_multiples_and_limits(bits, width, signed):
    r, half = random.Random(1), 1 << bits - 1
    sizes = [1, 3, 7, 10, 14, 255, 641, 1000, half - 1, half, half + 1, r.getrandbits(bits) | 1]
    for divisor in (*sizes, *(-size for size in sizes)):
        ends = [end - end % divisor for end in (half, -half, 2 * half, r.getrandbits(bits))]
        near = [(x + step) % (2 * half) for x in (0, half, *ends) for step in (-1, 0, 1)]
        check(bits, width, divisor, signed, near)


def test_a_narrow_dividend_takes_a_narrow_multiplier():
    products = [op for op in divided(8, 32, 10, "zext") if isinstance(op, Mul)]
    assert products and all(arg.width <= 9 for op in products for arg in op.args)
