"""The first and last stages that float operators share: unpacking, rounding and packing.

An operator leaves its result in the pipeline under these names:

    sign
    exponent             the biased exponent less one, signed if it can be out of range
    significand          from the top: hidden bit, fraction, guard bit, then any sticky bits
    nan, infinite, zero  flags that override the rest, the first the strongest

The exponent is one short so that adding the hidden bit completes it. A subnormal, which has no
hidden bit, then needs no case of its own, and a negative exponent means underflow.
"""

from amaranth import Cat, Const, Mux, Value

from .format import Fields, FloatFormat
from .pipeline import Pipeline
from .shifts import normalise, normalise_steps, shift_right_sticky


def unpack_steps(format: FloatFormat, subnormals: bool) -> int:
    """How many stages `unpack` ends."""
    return 1 + normalise_steps(format.precision) if subnormals else 0


def unpack(p: Pipeline, subnormals: bool, **operands: Fields) -> None:
    """Sets `p[name]` to each significand with its top bit set, and `p[name + "_scale"]`."""
    for name, operand in operands.items():
        p[name] = operand.significand
        p[f"{name}_scale"] = operand.scale
    if subnormals:
        normalise(p, *operands)
        for name in operands:
            p[f"{name}_scale"] -= p[f"{name}_zeros"]
        p.step()


def narrow(significand: Value, format: FloatFormat) -> Value:
    """Cuts or pads a significand to the precision, a guard bit and one sticky bit."""
    spare = len(significand) - format.precision - 1
    if spare <= 0:
        return significand.shift_left(1 - spare)
    return Cat(significand[:spare].any(), significand[spare:])


def denormalise(p: Pipeline, format: FloatFormat) -> None:
    """Takes a stage to shift a result that underflows into the subnormal range."""
    significand = p.wire("normal", narrow(p["significand"], format))
    exponent = p["exponent"]
    tiny = exponent[-1]
    # The distance is -exponent: one place by wiring and ~exponent more, which needs no adder.
    width = format.precision.bit_length()
    halved = Cat(significand[:2].any(), significand[2:], 0)
    shifted = shift_right_sticky(p, halved, ~exponent[:width])
    p["zero"] |= tiny & ~exponent[width:].all()
    p["significand"] = Mux(tiny, shifted, significand)
    p["exponent"] = Mux(tiny, 0, exponent[:-1])
    p.step()


def round_and_pack(p: Pipeline, format: FloatFormat) -> Value:
    """Rounds to nearest even. A negative exponent flushes: `denormalise` first to avoid that."""
    significand = p.wire("unrounded", narrow(p["significand"], format))
    exponent = p["exponent"]
    sticky, guard, odd, hidden = significand[0], significand[1], significand[2], significand[-1]
    tiny = exponent[-1] if exponent.shape().signed else Const(0)
    # IEEE 754 rounds one kind of tiny result up to a normal number: an exponent of -1 with a
    # fraction of all ones. Those are also the only ones for which this increment carries.
    up = tiny | (guard & (sticky | odd))
    rounded = p.wire(
        "rounded",
        Cat(significand[2:-1], exponent[: format.exponent])
        + Cat(up, Const(0, format.fraction - 1), hidden),
    )
    size = exponent[:-1] if exponent.shape().signed else exponent
    huge = ~tiny & (size[format.exponent :].any() | size[1 : format.exponent].all())
    return pack(
        p["sign"],
        rounded[format.fraction :][: format.exponent],
        rounded[: format.fraction],
        nan=p["nan"],
        infinite=p["infinite"] | (huge & ~p["zero"]),
        zero=p["zero"] | (tiny & ~size.all()),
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
