"""IEEE 754 binary formats, and the fields of a number in one."""

from dataclasses import dataclass

from amaranth import Cat, Value


@dataclass(frozen=True)
class FloatFormat:
    """A binary format, by the widths of its exponent and fraction fields."""

    exponent: int
    fraction: int

    def __post_init__(self) -> None:
        if self.exponent < 3 or not 2 <= self.fraction < self.bias:
            raise ValueError(
                f"{self} needs 3 or more exponent bits, and a fraction of 2 or more bits "
                "that is shorter than the exponent's bias"
            )

    @property
    def bits(self) -> int:
        return 1 + self.exponent + self.fraction

    @property
    def precision(self) -> int:
        """Bits in the significand, the hidden one included."""
        return self.fraction + 1

    @property
    def bias(self) -> int:
        return (1 << (self.exponent - 1)) - 1


HALF = FloatFormat(5, 10)
SINGLE = FloatFormat(8, 23)
DOUBLE = FloatFormat(11, 52)
FORMATS = {format.bits: format for format in (HALF, SINGLE, DOUBLE)}


def keeps_subnormals(bits: int, asked: bool) -> bool:
    """Only `float` has the choice."""
    return asked or bits != SINGLE.bits


class Fields:
    """Expressions for the parts of a packed number. Without `subnormals` those count as zero."""

    def __init__(self, format: FloatFormat, value: Value, *, subnormals: bool) -> None:
        self.sign = value[-1]
        self.magnitude = value[:-1]
        self.exponent = value[format.fraction : -1]
        self.fraction = value[: format.fraction]
        self.finite = ~self.exponent.all()
        self.infinite = ~self.finite & ~self.fraction.any()
        self.nan = ~self.finite & self.fraction.any()
        # Unless `zero`, the value is significand * 2 ** (scale - bias - format.fraction).
        if subnormals:
            normal = self.exponent.any()
            self.zero = ~self.magnitude.any()
            self.significand = Cat(self.fraction, normal)
            self.scale = self.exponent | ~normal
        else:
            self.zero = ~self.exponent.any()
            self.significand = Cat(self.fraction, 1)
            self.scale = self.exponent
