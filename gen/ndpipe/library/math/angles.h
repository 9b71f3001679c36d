// The trigonometric functions other than the sine and cosine of radians.

#include "arithmetic.h"

BUILTIN real sinpi(real x) { return rounded(sine_of_half_turns(x)); }
BUILTIN real cospi(real x) { return rounded(cosine_of_half_turns(x)); }

BUILTIN real tanpi(real x) {
    return rounded(over(sine_of_half_turns(x), cosine_of_half_turns(x)));
}

// A whole number of right angles, from 0 to 2, and then `part` more or less.
static Wide turned(int right_angles, bool less, Wide part) {
    return plus(zero_if(!right_angles, scaled(PI, right_angles - 2)), signed_as(less, part));
}

static Wide direction(Wide y, Wide x) {
    bool steep = is_larger(y, x);
    Wide small = steep ? x : y, large = steep ? y : x;
    Wide slope = small.infinite ? ONE : zero_if(small.zero, over(small, large));
    Wide part = times(slope, near_one(CURVE_OF(atan)(share(slope, 0)), 0));
    Wide result = turned(steep ? 1 : 2 * x.negative, steep ^ x.negative, part);
    result.nan = x.nan | y.nan;
    return signed_as(y.negative, result);
}

static bool is_high(Wide x) { return x.exponent >= -1; }

// asin(|x|) if x is not high, and otherwise acos(|x|), which is 2 asin(sqrt((1 - |x|) / 2)).
static Wide nearer_arc(Wide x) {
    Wide chord = is_high(x) ? root(scaled(minus(ONE, absolute(x)), -1)) : x;
    return times(chord, near_one(CURVE_OF(asin)(share(chord, -1)), is_high(x)));
}

static Wide arc_sine(Wide x) {
    return signed_as(x.negative, turned(is_high(x), is_high(x), nearer_arc(x)));
}

static Wide arc_cosine(Wide x) {
    return turned(is_high(x) ? 2 * x.negative : 1, is_high(x) == x.negative, nearer_arc(x));
}

static real in_half_turns(Wide radians) { return rounded(times(radians, ONE_OVER_PI)); }

BUILTIN real asin(real x) { return rounded(arc_sine(widened(x))); }
BUILTIN real acos(real x) { return rounded(arc_cosine(widened(x))); }
BUILTIN real atan(real x) { return rounded(direction(widened(x), ONE)); }
BUILTIN real atan2(real y, real x) { return rounded(direction(widened(y), widened(x))); }
BUILTIN real asinpi(real x) { return in_half_turns(arc_sine(widened(x))); }
BUILTIN real acospi(real x) { return in_half_turns(arc_cosine(widened(x))); }
BUILTIN real atanpi(real x) { return in_half_turns(direction(widened(x), ONE)); }
BUILTIN real atan2pi(real y, real x) { return in_half_turns(direction(widened(y), widened(x))); }
