// Sums, reciprocals and roots of wide floats, each good to some bits more than `real` has.

#include "cores.h"

// These hold the digits with an exponent, or a carry, above them.
typedef _BitInt(2 * BITS) Rank;
typedef unsigned _BitInt(2 * BITS) Sum;

static bool is_larger(Wide x, Wide y) {
    Rank x_size = (Rank)x.exponent << (TOP + 1) | (Rank)x.digits;
    Rank y_size = (Rank)y.exponent << (TOP + 1) | (Rank)y.digits;
    return !x.zero & !y.infinite & (x.infinite | y.zero | (x_size > y_size));
}

// A sum that cancels more than BITS - 2 bits is +0.
static Wide plus(Wide x, Wide y) {
    bool swap = is_larger(y, x), subtract = x.negative ^ y.negative;
    Wide large = swap ? y : x, small = swap ? x : y;
    Exponent distance = large.exponent - small.exponent;
    bool vanishes = small.zero | (distance > TOP + 1);
    Sum aligned = vanishes ? 0 : (Sum)small.digits << 1 >> (int)distance;
    Sum sum = ((Sum)large.digits << 1) + (subtract ? -aligned : aligned);
    Wide result = normalised((Long)sum << (125 - TOP), large.exponent + 1);
    result.nan = x.nan | y.nan | (x.infinite & y.infinite & subtract);
    result.infinite = large.infinite;
    result.zero = (result.zero | large.zero) & !large.infinite;
    return signed_as(large.negative & !result.zero, result);
}

static Wide minus(Wide x, Wide y) { return plus(x, negated(y)); }

static Wide zero_if(bool zero, Wide x) {
    x.zero |= zero;
    x.infinite &= !zero;
    x.nan &= !zero;
    return x;
}

static Wide reciprocal(Wide x) {
    ulong fraction = fraction_of(x);
    Wide result = near_one(CURVE_OF(reciprocal)(fraction), -x.exponent - (int)(fraction >> 63));
    result.nan = x.nan;
    result.infinite = x.zero;
    result.zero = x.infinite;
    return signed_as(x.negative, result);
}

static Wide over(Wide x, Wide y) { return times(x, reciprocal(y)); }

static Wide root(Wide x) {
    Wide inverse = inverse_root(x, true), result = times(x, inverse);
    x.nan = inverse.nan;
    x.exponent = result.exponent;
    x.digits = result.digits;
    return x;
}

// |x| / 2^power as a curve takes it, which saturates at 1.
static ulong share(Wide x, int power) { return fixed(scaled(x, -power), 0); }

// Below this exponent, sinpi(x) is as good as pi * x, and cospi(x) as 1.
#define LEAST_HALF_TURNS (BIAS - BITS / 2)

// The angle of |x| half turns, unless x is below LEAST_HALF_TURNS.
static Long half_turns_as_angle(real x) {
    int places = biased_exponent(x) - LEAST_HALF_TURNS, point = FRACTION_BITS + BITS / 2;
    return places > point ? 0 : (Long)((Sum)significand(x) << places) << (127 - point);
}

static Wide sine_of_half_turns(real x) {
    Wide result = sine(half_turns_as_angle(x));
    result.nan = !is_finite(x);
    result.negative = (result.negative & !result.zero) ^ is_negative(x);
    return biased_exponent(x) < LEAST_HALF_TURNS ? times(widened(x), PI) : result;
}

static Wide cosine_of_half_turns(real x) {
    Wide result = sine(half_turns_as_angle(x) + QUARTER_TURN);
    result.nan = !is_finite(x);
    result.negative &= !result.zero;
    return biased_exponent(x) < LEAST_HALF_TURNS ? ONE : result;
}

// An odd function that tends to 1, from a curve that is divided by x below 1.
static Wide levelling(Wide x, Fixed curve) {
    Wide value = near_one(curve, 0);
    value.nan = x.nan;
    return x.exponent < 0 ? times(x, value) : signed_as(x.negative, value);
}
