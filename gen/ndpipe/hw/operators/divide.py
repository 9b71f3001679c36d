"""Integer division, and the step that all long division here is made of."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .pipeline import Pipeline


def two_digits(
    p: Pipeline, partial: Value, *, high: Value, low: Value, low_after_high: Value
) -> tuple[Value, Value]:
    """Two steps of restoring division in one stage: (two result bits, what remains).

    The first step subtracts `high` if it fits. The second tries `low_after_high` if it did, and
    `low` if not. Both are tried at once, so no carry chain waits for the end of another.
    """
    bits = len(partial)

    def attempt(name: str, minuend: Value, subtrahend: Value) -> tuple[Value, Value]:
        difference = p.wire(name, minuend - subtrahend[:bits])
        fits = p.wire(f"{name}_fits", ~difference[-1] & ~subtrahend[bits:].any())
        return fits, difference[:-1]

    fits_one, less_one = attempt("less_one", partial, low)
    fits_two, less_two = attempt("less_two", partial, high)
    fits_three, less_three = attempt("less_three", less_two, low_after_high)
    # Choosing by the borrows, and not by the digits made from them, saves over a third of the LUTs.
    remainder = Mux(
        fits_two, Mux(fits_three, less_three, less_two), Mux(fits_one, less_one, partial)
    )
    return Cat(Mux(fits_two, fits_three, fits_one), fits_two), remainder


def divide_steadily(
    p: Pipeline, remainder: Value, dividend: Value, divisor: Value
) -> tuple[Value, Value]:
    """For operands that hold still: (digits, remainder), once `dividend` is brought down."""

    def turn(state: Value) -> Value:
        waiting, partial = state[: len(dividend) - 2], state[len(dividend) - 2 :]
        digits, rest = two_digits(
            p, partial, high=divisor.shift_left(1), low=divisor, low_after_high=divisor
        )
        return Cat(digits, waiting, rest[: len(remainder)])

    state = p.repeat(len(dividend) // 2, turn, Cat(dividend, remainder), divisor)
    return state[: len(dividend)], state[len(dividend) :]


def negate_if(condition: Value, value: Value) -> Value:
    """Keeps the width."""
    return ((value ^ condition.replicate(len(value))) + condition)[: len(value)]


class Divide(wiring.Component):
    """The quotient of a / b, rounded toward zero, and the remainder. Finds two bits a stage.

    Division by zero gives a quotient of all ones and a remainder of a. The least signed number
    divided by -1 gives itself.

    A `steady` one is a small loop, and its operands must hold still until the result is used.
    """

    a: Signal
    b: Signal
    quotient: Signal
    remainder: Signal

    def __init__(self, bits: int, *, signed: bool, steady: bool = False) -> None:
        if bits < 1:
            raise ValueError(f"the width must be 1 or more, not {bits}")
        self._bits = bits
        self._signed = signed
        self._loops = steady and bits > 4  # The loop is as large as two stages.
        self.latency = (bits + 1) // 2 + 2 * signed
        super().__init__(
            {"a": In(bits), "b": In(bits), "quotient": Out(bits), "remainder": Out(bits)}
        )

    def elaborate(self, platform: object) -> Module:
        p = Pipeline()
        if self._signed:
            p["dividend"] = negate_if(self.a[-1], self.a)
            p["divisor"] = negate_if(self.b[-1], self.b)
            p["negative_quotient"] = (self.a[-1] ^ self.b[-1]) & self.b.any()
            p["negative_remainder"] = self.a[-1]
            p.step()
            self._divide(p)
            p.step()
            p["quotient"] = negate_if(p["negative_quotient"], p["quotient"])
            p["remainder"] = negate_if(p["negative_remainder"], p["remainder"])
        else:
            p["dividend"], p["divisor"] = self.a, self.b
            self._divide(p)
        return p.finish(
            self.latency, (self.quotient, p["quotient"]), (self.remainder, p["remainder"])
        )

    def _divide(self, p: Pipeline) -> None:
        if self._loops:
            dividend = Cat(p["dividend"], Const(0, self._bits % 2))
            digits, rest = divide_steadily(p, Const(0, self._bits), dividend, p["divisor"])
            p["quotient"], p["remainder"] = digits[: self._bits], rest
            return
        # The remainder is only as wide as the bits brought down so far, which halves the adders.
        p["quotient"] = p["remainder"] = Const(0, 0)
        for position in reversed(range(0, self._bits, 2)):
            dividend, divisor = p["dividend"], p["divisor"]
            partial = Cat(dividend[position:], p["remainder"])
            digits, p["remainder"] = two_digits(
                p, partial, high=divisor.shift_left(1), low=divisor, low_after_high=divisor
            )
            p["quotient"] = Cat(digits, p["quotient"])[: len(partial)]
            if position:
                p["dividend"] = dividend[:position]
                p.step()
