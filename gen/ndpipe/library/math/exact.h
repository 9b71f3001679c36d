// The math functions that have one right answer.

#include "wide.h"

real FUSED(real, real, real);
BUILTIN real fma(real x, real y, real z) { return FUSED(x, y, z); }

// These only move bits, so they keep subnormals, and -0 is below +0.

BUILTIN real copysign(real x, real y) { return with_sign(is_negative(y), size_of(x)); }
BUILTIN real nan(Bits code) { return from_bits(QUIET_NAN | (code & FRACTION)); }

static Bits rank(real x) { return bits_of(x) ^ (is_negative(x) ? ~(Bits)0 : SIGN); }
static Bits rank_by_size(real x) { return bits_of(x) << 1 | !is_negative(x); }

static real either(real x, real y, bool y_is_better) {
    return (!is_nan(y) & (y_is_better | is_nan(x))) ? y : x;
}

BUILTIN real fmax(real x, real y) { return either(x, y, rank(x) < rank(y)); }
BUILTIN real fmin(real x, real y) { return either(x, y, rank(y) < rank(x)); }
BUILTIN real maxmag(real x, real y) { return either(x, y, rank_by_size(x) < rank_by_size(y)); }
BUILTIN real minmag(real x, real y) { return either(x, y, rank_by_size(y) < rank_by_size(x)); }

BUILTIN real fdim(real x, real y) { return x <= y ? 0 : x - y; }

// The bits that stand for less than 1, in a number that is not itself less.
static Bits below_point(real x) {
    int places = biased_exponent(x) - BIAS;
    return places < FRACTION_BITS ? FRACTION >> places : 0;
}

// Adds `push` to the bits and cuts off the fraction. A size below 1 becomes 1 or 0, as `up` says.
static real to_whole(real x, Bits push, bool up) {
    Bits small = (up & !is_zero(x)) ? UNITY : 0;
    Bits large = (size_of(x) + push) & ~below_point(x);
    return nan_if(is_nan(x), with_sign(is_negative(x), biased_exponent(x) < BIAS ? small : large));
}

static real away_if(bool away, real x) { return to_whole(x, away ? below_point(x) : 0, away); }

BUILTIN real trunc(real x) { return away_if(false, x); }
BUILTIN real floor(real x) { return away_if(is_negative(x), x); }
BUILTIN real ceil(real x) { return away_if(!is_negative(x), x); }

BUILTIN real round(real x) {
    return to_whole(x, below_point(x) ^ below_point(x) >> 1, biased_exponent(x) == BIAS - 1);
}

BUILTIN real rint(real x) {
    Bits below = below_point(x);
    bool odd = significand(x) & below << 1 & ~below;
    return to_whole(x, (below >> 1) + odd, size_of(x) > UNITY - HIDDEN);
}

BUILTIN real modf(real x, real *whole) {
    *whole = trunc(x);
    return nan_if(is_nan(x), copysign(is_finite(x) ? x - *whole : 0, x));
}

BUILTIN real fract(real x, real *whole) {
    *whole = floor(x);
    real part = x - *whole;
    if (is_zero(x) | (size_of(x) == INFINITE))
        return with_sign(is_negative(x), 0);
    return bits_of(part) == UNITY ? from_bits(UNITY - 1) : part;
}

BUILTIN real frexp(real x, int *power) {
    Wide wide = widened(x);
    *power = (wide.zero | wide.infinite) ? 0 : wide.exponent + 1;
    wide.exponent = -1;
    return rounded(wide);
}

BUILTIN real ldexp(real x, int n) {
    int reach = 4 * (BIAS + 1);
    return packed(scaled(widened(x), n < -reach ? -reach : n > reach ? reach : n), true);
}

BUILTIN int ilogb(real x) {
    Wide wide = widened(x);
    return wide.nan ? FP_ILOGBNAN : wide.infinite ? INT_MAX : wide.zero ? FP_ILOGB0 : wide.exponent;
}

BUILTIN real logb(real x) {
    Wide wide = widened(x);
    real unbounded = nan_if(wide.nan, with_sign(wide.zero, INFINITE));
    return (wide.zero | wide.infinite) ? unbounded : (real)(int)wide.exponent;
}

BUILTIN real nextafter(real x, real y) {
    Bits outwards = (x < y) != is_negative(x) ? 1 : -1;
    real first = with_sign(is_negative(y), SUBNORMALS ? 1 : HIDDEN);
    real next = x == y ? y : is_zero(x) ? first : from_bits(bits_of(x) + outwards);
    return nan_if(is_nan(x) | is_nan(y), flushed(next));
}

// The quotient's bits that one turn of the loop finds.
#define DIGITS_A_TURN 4
#define QUOTIENT_BITS 7

// Long division, with a quotient that is rounded towards zero or else to nearest even.
static real rest_of(real dividend, real divisor, bool to_nearest, int *quotient) {
    Wide x = widened(dividend), y = widened(divisor);
    bool undefined = x.infinite | y.nan | y.zero, untouched = x.zero | y.infinite;
    Exponent digits = (undefined | untouched) ? -1 : x.exponent - y.exponent + 1;
    // `rest` is less than twice `step`, and in the end it counts halves of the divisor's ulp.
    Bits step = y.digits >> (TOP - FRACTION_BITS), rest = x.digits >> (TOP - FRACTION_BITS);
    uint count = 0;
    for (Exponent left = digits; left > 0; left -= DIGITS_A_TURN) {
#pragma unroll
        for (int k = 0; k < DIGITS_A_TURN; k++) {
            bool fits = rest >= step;
            Bits next = ((fits ? rest - step : rest) & (2 * HIDDEN - 1)) << 1;
            rest = k < left ? next : rest;
            count = k < left ? count << 1 | fits : count;
        }
    }
    bool up = to_nearest & (digits >= 0) & (rest + (count & 1) > step);
    int size = (count + up) & ((1 << QUOTIENT_BITS) - 1);
    *quotient = x.negative != y.negative ? -size : size;
    Long bits = (Long)(up ? 2 * step - rest : rest) << (126 - FRACTION_BITS);
    real result = rounded(signed_as(x.negative ^ up, normalised(bits, y.exponent)));
    return nan_if(undefined, digits < 0 ? flushed(dividend) : result);
}

BUILTIN real remquo(real x, real y, int *quotient) { return rest_of(x, y, true, quotient); }

BUILTIN real remainder(real x, real y) {
    int quotient;
    return rest_of(x, y, true, &quotient);
}

BUILTIN real fmod(real x, real y) {
    int quotient;
    return rest_of(x, y, false, &quotient);
}
