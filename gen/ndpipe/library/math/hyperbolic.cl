// The hyperbolic functions of float, with the other kin of the exponential, and the roots.

#include "arithmetic.h"

// Where a function is near to x, a formula would cancel, so x is multiplied by a curve instead.
static ulong sign_and_size(Wide x) { return (ulong)x.negative << 63 | share(x, -4) >> 1; }

static Wide near_zero_or(Wide x, Fixed ratio, Wide formula) {
    return x.exponent < -4 ? times(x, near_one(ratio, 0)) : formula;
}

static Wide growth(Wide x) {
    return near_zero_or(x, expm1_curve(sign_and_size(x)), minus(e_to(x, true), ONE));
}

BUILTIN float expm1(float x) { return rounded(growth(widened(x))); }

BUILTIN float log1p(float value) {
    Wide x = widened(value), formula = natural_logarithm(plus(ONE, x), true);
    return rounded(near_zero_or(x, log1p_curve(sign_and_size(x)), formula));
}

BUILTIN float sinh(float value) {
    Wide x = absolute(widened(value));
    Wide twice = times(growth(x), plus(ONE, reciprocal(e_to(x, true))));
    return rounded(signed_as(is_negative(value), scaled(twice, -1)));
}

BUILTIN float cosh(float x) {
    Wide rising = e_to(absolute(widened(x)), true);
    return rounded(scaled(plus(rising, reciprocal(rising)), -1));
}

BUILTIN float tanh(float value) {
    Wide x = widened(value);
    return rounded(levelling(x, tanh_curve(share(x, 4))));
}

BUILTIN float asinh(float value) {
    Wide x = absolute(widened(value));
    Wide formula = natural_logarithm(plus(x, root(plus(times(x, x), ONE))), true);
    Wide size = near_zero_or(x, asinh_curve(sign_and_size(x)), formula);
    return rounded(signed_as(is_negative(value), size));
}

BUILTIN float acosh(float value) {
    Wide x = absolute(widened(value));
    Wide result = natural_logarithm(plus(x, root(times(minus(x, ONE), plus(x, ONE)))), true);
    return nan_if(is_negative(value), rounded(result));
}

BUILTIN float atanh(float value) {
    Wide x = absolute(widened(value));
    Wide formula = scaled(natural_logarithm(over(plus(ONE, x), minus(ONE, x)), true), -1);
    Wide size = near_zero_or(x, atanh_curve(sign_and_size(x)), formula);
    return rounded(signed_as(is_negative(value), size));
}

BUILTIN float hypot(float first, float second) {
    Wide x = widened(first), y = widened(second);
    bool unbounded = (size_of(first) == INFINITE) | (size_of(second) == INFINITE);
    return unbounded ? INFINITY : rounded(root(plus(times(x, x), times(y, y))));
}

BUILTIN float cbrt(float x) { return rounded(raised(widened(x), ONE_THIRD, is_negative(x))); }

BUILTIN float rootn(float x, int n) {
    bool odd = n & 1, undefined = !n | (is_negative(x) & !is_zero(x) & !odd);
    Wide result = raised(widened(x), reciprocal(from_integer(n)), is_negative(x) & odd);
    return nan_if(undefined, rounded(result));
}
