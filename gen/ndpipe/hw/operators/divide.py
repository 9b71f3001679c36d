"""Integer division, and the steps that all long division here is made of."""

from amaranth import Cat, Const, Mux, Signal, Value

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .pipeline import Operator, Pipeline


def digit_delay(p: Pipeline, bits: int) -> int:
    """Of `one_digit`."""
    return p.delays.chain(bits) + p.delays.select(bits)


def one_digit(p: Pipeline, partial: Value, subtrahend: Value) -> tuple[Value, Value]:
    """A step of restoring division: whether the subtrahend fits, and what remains."""
    difference = p.wire("difference", partial - subtrahend)
    return ~difference[-1], Mux(difference[-1], partial, difference[:-1])


def divide_in_loops(p: Pipeline, digits: int) -> None:
    """Sets `p["quotient"]`, a digit each cycle. Each digit brings the top bit of `p["dividend"]`
    down into `p["remainder"]`, or a zero once there is none."""
    bits = len(p["remainder"])
    p["quotient"] = Const(0, 0)
    for turns in p.loops_for(digits):
        p["coming"], p["dividend"] = p["dividend"][-turns:], p["dividend"][:-turns]
        p["digits"] = Const(0, turns)
        with p.loop(turns, state=["remainder", "coming", "digits"], steady=["divisor"]):
            p.spend(digit_delay(p, bits + 1))
            coming = p["coming"].shift_left(1)
            digit, rest = one_digit(p, Cat(coming[-1], p["remainder"]), p["divisor"])
            p["remainder"], p["coming"] = rest[:bits], coming[:-1]
            p["digits"] = Cat(digit, p["digits"][:-1])
        p["quotient"] = Cat(p["digits"], p["quotient"])


def negate_if(p: Pipeline, **conditions: str) -> None:
    """Negates each named value where its condition is set. They keep their widths."""
    bits = max(len(p[name]) for name in conditions)
    p.spend(p.delays.select(bits))
    for name, condition in conditions.items():
        p[name] ^= p[condition].replicate(len(p[name]))
    p.spend(p.delays.chain(bits))
    for name, condition in conditions.items():
        p[name] = (p[name] + p[condition])[: len(p[name])]


class Divide(Operator):
    """The quotient of a / b, rounded toward zero, and the remainder.

    Division by zero gives a quotient of all ones and a remainder of a. The least signed number
    divided by -1 gives itself.

    It finds two bits a step, since loops often wait for it. With an `interval`, it is a few
    small loops that find one.
    """

    a: Signal
    b: Signal
    quotient: Signal
    remainder: Signal

    def __init__(
        self, bits: int, *, signed: bool, interval: int = 1, fabric: Fabric = DEFAULT_FABRIC
    ) -> None:
        if bits < 1:
            raise ValueError(f"the width must be 1 or more, not {bits}")
        self._bits = bits
        self._signed = signed
        results = {"quotient": bits, "remainder": bits}
        super().__init__({"a": bits, "b": bits}, results, fabric, interval)

    def build(self, p: Pipeline) -> None:
        p["dividend"], p["divisor"] = self.a, self.b
        if self._signed:
            p["a_negative"], p["b_negative"] = self.a[-1], self.b[-1]
            p["negative"] = (self.a[-1] ^ self.b[-1]) & self.b.any()
            negate_if(p, dividend="a_negative", divisor="b_negative")
        if p.interval > 1:
            p["remainder"] = Const(0, self._bits)
            divide_in_loops(p, self._bits)
        else:
            self._divide(p)
        if self._signed:
            negate_if(p, quotient="negative", remainder="a_negative")

    def _divide(self, p: Pipeline) -> None:
        """The remainder is only as wide as the bits brought down, which halves the adders."""
        widths = range(2 - self._bits % 2, self._bits + 1, 2)
        p.spend(max(p.delays.chain(self._bits), p.delays.tree(self._bits)))
        p["triple"] = p["divisor"] + p["divisor"].shift_left(1)
        p["too_large"] = p["divisor"][widths[0] :].any()
        p["quotient"] = p["remainder"] = Const(0, 0)
        for width in widths:
            p.spend(digit_delay(p, width + 3) + p.delays.lut)
            digits, p["remainder"] = self._two_digits(p, width)
            p["quotient"] = Cat(digits, p["quotient"])[:width]
            p["too_large"] = p["divisor"][width + 2 :].any()

    def _two_digits(self, p: Pipeline, width: int) -> tuple[Value, Value]:
        """Tries the divisor's three multiples at once, so no carry chain waits for another."""
        partial = Cat(p["dividend"][self._bits - width :][:2], p["remainder"])
        divisor, triple, too_large = p["divisor"][:width], p["triple"], p["too_large"]
        multiples = divisor, divisor.shift_left(1), triple[: width + 2]
        one, two, three = (p.wire("less", partial - Cat(each, too_large)) for each in multiples)
        # Choosing by the borrows, and not by the digits made from them, saves LUTs and time.
        low = Mux(one[-1], partial, one[:width])
        high = Mux(three[-1], two[:width], three[:width])
        return ~Cat(Mux(two[-1], one[-1], three[-1]), two[-1]), Mux(two[-1], low, high)
