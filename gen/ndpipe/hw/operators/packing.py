"""The first and last steps that float operators share: unpacking, rounding and packing.

An operator leaves its result in the pipeline under these names:

    sign
    exponent             the biased exponent less one, signed if it can be out of range
    significand          from the top: hidden bit, fraction, guard bit, then any sticky bits
    nan, infinite, zero  flags that override the rest, the first the strongest

The exponent is one short so that adding the hidden bit completes it. A subnormal, which has no
hidden bit, then needs no case of its own, and a negative exponent means underflow.

A loose significand has one more bit on top. If that is set, it is the hidden bit, and the exponent
is one more. Rounding settles that with the adder that it has anyway.
"""

from amaranth import Cat, Const, Mux, Value

from .format import Fields, FloatFormat
from .pipeline import Pipeline
from .shifts import normalise, shift_right_sticky

_FREE_STICKY_BITS = 8
"""The lowest bits of a significand are there early, so a few of them join at no cost in time."""


def unpack(p: Pipeline, subnormals: bool, **operands: Fields) -> None:
    """Sets `p[name]` to each significand with its top bit set, and `p[name + "_scale"]`."""
    for name, operand in operands.items():
        p[name] = operand.significand
        p[f"{name}_scale"] = operand.scale
    if subnormals:
        p.spend(2 * p.delays.lut)
        normalise(p, {name: f"{name}_scale" for name in operands})


def narrow(significand: Value, format: FloatFormat, *, loose: bool = False) -> Value:
    """Cuts or pads a significand to the precision, a guard bit and one sticky bit."""
    spare = len(significand) - format.precision - 1 - loose
    if spare <= 0:
        return significand.shift_left(1 - spare)
    return Cat(significand[:spare].any(), significand[spare:])


def tighten(significand: Value, format: FloatFormat) -> Value:
    """Narrows a loose significand, without its top bit if that is clear."""
    return Mux(significand[-1], narrow(significand, format), narrow(significand[:-1], format))


def _gather_sticky(p: Pipeline, format: FloatFormat, *, loose: bool = False) -> None:
    spare = len(p["significand"]) - format.precision - 1 - loose
    if spare > _FREE_STICKY_BITS:
        p.spend(p.delays.tree(spare))
    p["significand"] = narrow(p["significand"], format, loose=loose)


def denormalise(p: Pipeline, format: FloatFormat) -> None:
    """Shifts a result that underflows into the subnormal range."""
    _gather_sticky(p, format)
    p.spend(p.delays.select(format.precision))
    significand, exponent = p["significand"], p["exponent"]
    tiny = exponent[-1]
    # The distance is -exponent: one place here and ~exponent more, which needs no adder.
    width = format.precision.bit_length()
    p["significand"] = Mux(tiny, Cat(significand[:2].any(), significand[2:]), significand)
    p["distance"] = Mux(tiny, ~exponent[:width], 0)
    p["zero"] |= tiny & ~exponent[width:].all()
    p["exponent"] = Mux(tiny, 0, exponent[:-1])
    shift_right_sticky(p, "significand", "distance")


def round_and_pack(
    p: Pipeline, format: FloatFormat, *, loose: bool = False, exact_if_tiny: bool = False
) -> None:
    """Rounds to nearest even, into `p["y"]`. What underflows is flushed: see `denormalise`.

    An operator whose tiny results are always exact needs less logic, as none of them rounds up.
    """
    _gather_sticky(p, format, loose=loose)
    if not exact_if_tiny:
        # The increment will wait for this, so it is found a step ahead.
        p["nearly_normal"] = p["exponent"][1:-1].all()
    p.spend((2 + loose) * p.delays.lut + p.delays.chain(format.bits - 1))
    significand, exponent = p["significand"], p["exponent"]
    carried = significand[-1] if loose else Const(0)
    if loose:
        significand = p.wire("unrounded", tighten(significand, format))
    sticky, guard, odd = significand[0], significand[1], significand[2]
    hidden = Cat(~carried, carried) if loose else significand[-1]

    negative = exponent[-1] if exponent.shape().signed else Const(0)
    size = exponent[:-1] if exponent.shape().signed else exponent
    low, high = size[: format.exponent], size[format.exponent :]
    nearly_normal = size[1:].all() if exact_if_tiny else p["nearly_normal"]
    tiny = p.wire("tiny", negative & ~(nearly_normal & size[0] & carried))
    huge = ~negative & (high.any() | (low[2:].all() & (low[1] | (low[0] & carried))))
    up, lost = guard & (sticky | odd), tiny
    if not exact_if_tiny:
        # IEEE 754 rounds one kind of tiny result up to a normal number: an exponent of -1 with a
        # fraction of all ones. Those are also the only ones for which this increment carries.
        up, lost = up | tiny, negative & ~(nearly_normal & (size[0] | carried))
    rounded = p.wire(
        "rounded", Cat(significand[2:-1], low) + Cat(up, Const(0, format.fraction - 1), hidden)
    )
    p["y"] = pack(
        p["sign"],
        rounded[format.fraction :][: format.exponent],
        rounded[: format.fraction],
        nan=p["nan"],
        infinite=p["infinite"] | (huge & ~p["zero"]),
        zero=p["zero"] | lost,
        no_fraction=tiny,
    )


def pack(
    sign: Value,
    exponent: Value,
    fraction: Value,
    *,
    nan: Value,
    infinite: Value,
    zero: Value,
    no_fraction: Value | int = 0,
) -> Value:
    """Joins the fields. Each override is a choice of a constant, which a flip-flop does free."""
    fraction_cleared = nan | infinite | zero | no_fraction
    return Cat(
        Mux(fraction_cleared, 0, fraction[:-1]),
        Mux(fraction_cleared, nan, fraction[-1]),
        Mux(nan | infinite, (1 << len(exponent)) - 1, Mux(zero, 0, exponent)),
        sign & ~nan,
    )
