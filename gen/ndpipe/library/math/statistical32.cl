// The error functions and the gamma functions, of float.

#define BITS 32
#include "arithmetic.h"
#include "gamma.h"

BUILTIN float erf(float value) {
    Wide x = widened(value);
    return rounded(levelling(x, erf_curve(share(x, 2))));
}

// The curve is 2 less the result's binary logarithm, for x from -4 up to 12.
BUILTIN float erfc(float value) {
    Wide x = widened(value);
    ulong size = share(x, 4);
    bool negative = x.negative & !x.zero;
    Wide result = scaled(two_to_fixed(true, erfc_curve(size ^ -(ulong)negative), false), 2);
    result.nan = x.nan;
    result.zero = size >> 62 == 3;
    bool is_two = !x.nan & negative & ((size >> 62 != 0) | (result.exponent > 0));
    return is_two ? 2 : rounded(result);
}

// From this exponent up, the curve has ended and log(gamma(x)) is as good as x (log(x) - 1).
#define STIRLING 32

// log|gamma(x)|. Below 1, with y = |x|, gamma(1 + y) leads to it: gamma(y) = gamma(1 + y) / y, and
// gamma(-y) = -pi / (sinpi(y) gamma(1 + y)).
static Wide log_gamma(float value) {
    Wide x = widened(value), y = absolute(x);
    bool below_one = x.negative | (x.exponent < 0), huge = !x.negative & (x.exponent >= STIRLING);
    Wide moved = plus(y, below_one ? ONE : negated(scaled(ONE, 1)));
    Wide w = below_one ? moved : y;
    // The curve is log(gamma(w)) / ((w - 1) (w - 2)), times w's power of two.
    Fixed curve = lgamma_curve((ulong)w.exponent << 59 | fraction_of(w) >> 5);
    Wide zeros = times(minus(y, ONE), below_one ? y : moved);
    Wide at_w = times(zeros, normalised(curve << 59, 4 - w.exponent));
    Wide divisor = x.negative ? times(absolute(sine_of_half_turns(value)), ONE_OVER_PI) : y;
    Wide its_logarithm = natural_logarithm(divisor, true);
    at_w.negative ^= x.negative;
    Wide sum = huge ? its_logarithm : at_w;
    sum = minus(sum, huge ? ONE : zero_if(!below_one, its_logarithm));
    return times(sum, huge ? y : ONE);
}
