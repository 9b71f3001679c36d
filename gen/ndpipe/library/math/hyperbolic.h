// The hyperbolic functions, with the other kin of the exponential, and the roots.

#include "arithmetic.h"

// Where a function is near to x, a formula would cancel, so x is multiplied by a curve instead.
#define NEAR (BITS == 64 ? -1 : -4)
static ulong sign_and_size(Wide x) { return (ulong)x.negative << 63 | share(x, NEAR) >> 1; }

static Wide near_zero_or(Wide x, Fixed ratio, Wide formula) {
    return x.exponent < NEAR ? times(x, near_one(ratio, 0)) : formula;
}

static Wide growth(Wide x) {
    return near_zero_or(x, CURVE_OF(expm1)(sign_and_size(x)), minus(e_to(x, true), ONE));
}

BUILTIN real expm1(real x) { return rounded(growth(widened(x))); }

static Wide log_of_one_more(Wide x) {
    Wide formula = natural_logarithm(plus(ONE, x), true);
    return near_zero_or(x, CURVE_OF(log1p)(sign_and_size(x)), formula);
}

BUILTIN real log1p(real x) { return rounded(log_of_one_more(widened(x))); }

BUILTIN real sinh(real value) {
    Wide x = absolute(widened(value));
    Wide twice = times(growth(x), plus(ONE, reciprocal(e_to(x, true))));
    return rounded(signed_as(is_negative(value), scaled(twice, -1)));
}

BUILTIN real cosh(real x) {
    Wide rising = e_to(absolute(widened(x)), true);
    return rounded(scaled(plus(rising, reciprocal(rising)), -1));
}

BUILTIN real tanh(real value) {
    Wide x = widened(value);
    if (BITS == 32)
        return rounded(levelling(x, tanh_curve(share(x, 4))));
    Wide rise = growth(scaled(absolute(x), 1));
    return rounded(signed_as(x.negative, over(rise, plus(rise, scaled(ONE, 1)))));
}

BUILTIN real asinh(real value) {
    Wide x = absolute(widened(value));
    Wide formula = natural_logarithm(plus(x, root(plus(times(x, x), ONE))), true);
    Wide size = near_zero_or(x, CURVE_OF(asinh)(sign_and_size(x)), formula);
    return rounded(signed_as(is_negative(value), size));
}

BUILTIN real acosh(real value) {
    Wide x = absolute(widened(value)), excess = minus(x, ONE);
    Wide leg = root(times(excess, plus(x, ONE)));
    // Just above 1, the sum of x and the root would not keep all the digits of a double.
    Wide result = BITS == 64 ? log_of_one_more(plus(excess, leg))
                             : natural_logarithm(plus(x, leg), true);
    return nan_if(is_negative(value), rounded(result));
}

BUILTIN real atanh(real value) {
    Wide x = absolute(widened(value));
    Wide formula = scaled(natural_logarithm(over(plus(ONE, x), minus(ONE, x)), true), -1);
    Wide size = near_zero_or(x, CURVE_OF(atanh)(sign_and_size(x)), formula);
    return rounded(signed_as(is_negative(value), size));
}

BUILTIN real hypot(real first, real second) {
    Wide x = widened(first), y = widened(second);
    bool unbounded = (size_of(first) == INFINITE) | (size_of(second) == INFINITE);
    return unbounded ? INFINITY : rounded(root(plus(times(x, x), times(y, y))));
}

BUILTIN real cbrt(real x) { return rounded(raised(widened(x), ONE_THIRD, is_negative(x))); }

BUILTIN real rootn(real x, int n) {
    bool odd = n & 1, undefined = !n | (is_negative(x) & !is_zero(x) & !odd);
    Wide result = raised(widened(x), reciprocal(from_integer(n)), is_negative(x) & odd);
    return nan_if(undefined, rounded(result));
}
