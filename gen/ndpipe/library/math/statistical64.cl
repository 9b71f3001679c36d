// The error functions and the gamma functions, of double.

#define BITS 64
#include "arithmetic.h"
#include "gamma.h"

BUILTIN double erf(double value) {
    Wide x = widened(value);
    return rounded(levelling(x, erf_double_curve(share(x, 3))));
}

// The curve is the result times e^(x^2), for x from 0 up to 32.
BUILTIN double erfc(double value) {
    Wide x = absolute(widened(value));
    Wide ratio = normalised(erfc_double_curve(share(x, 5)) << 63, 0);
    Wide tail = times(ratio, e_to(negated(times(x, x)), true));
    return rounded(is_negative(value) ? minus(scaled(ONE, 1), tail) : tail);
}

// With y = |x|. Below 4 a curve gives log(gamma(w)) / ((w - 1) (w - 2)), and from there on another
// gives what Stirling's formula lacks. Below 1, gamma(y) = gamma(1 + y) / y; and
// gamma(-y) = -pi / (sinpi(y) gamma(1 + y)).
static Wide log_gamma(double value) {
    Wide x = widened(value), y = absolute(x), log_y = natural_logarithm(y, true);
    bool below_one = y.zero | (y.exponent < 0), large = !y.zero & (y.exponent >= 2);
    Wide less_one = minus(y, ONE), over_one = below_one ? y : less_one;
    Wide ratio = normalised(lgamma_double_curve(share(over_one, 2)) << 63, 0);
    Wide zeros = times(less_one, below_one ? y : minus(y, scaled(ONE, 1)));
    Wide rest = near_one(stirling_double_curve(share(reciprocal(y), -2)), 0);
    Wide product = times(large ? minus(y, scaled(ONE, -1)) : zeros, large ? log_y : ratio);
    Wide sum = plus(product, zero_if(!large, minus(rest, y)));

    Wide wave = times(absolute(sine_of_half_turns(value)), ONE_OVER_PI);
    Wide log_wave = natural_logarithm(times(wave, below_one ? ONE : y), true);
    sum.negative ^= x.negative;
    Wide result = minus(sum, x.negative ? log_wave : zero_if(!below_one, log_y));
    result.nan = x.nan;
    result.infinite |= x.infinite;
    result.negative &= !x.infinite;
    return result;
}
