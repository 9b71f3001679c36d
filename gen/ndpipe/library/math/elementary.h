// The inexact functions that both float and double have.

#include "cores.h"

int __ndpipe_op_is_constant(ulong);

BUILTIN real exp(real x) { return rounded(e_to(widened(x), false)); }
BUILTIN real exp2(real x) { return rounded(two_to(widened(x), false)); }
BUILTIN real exp10(real x) { return rounded(two_to(rough_product(widened(x), LOG2_10), true)); }

BUILTIN real log(real x) { return rounded(natural_logarithm(widened(x), false)); }
BUILTIN real log2(real x) { return rounded(binary_logarithm(widened(x), false)); }
BUILTIN real log10(real x) { return rounded(times(binary_logarithm(widened(x), true), LOG10_2)); }

// A root or a few multiplications serve for these powers, if they are known at compile time.
static bool is_small_power(real y) {
    bool small = (y == (real)0.5f) | (y == 1) | (y == 2) | (y == 3) | (y == 4);
    return __ndpipe_op_is_constant(bits_of(y)) & small;
}

static real small_power(real x, real y) {
    real root = fabs(sqrt(bits_of(x) == (SIGN | INFINITE) ? INFINITY : x));
    real first = x * 1, second = x * x, third = second * x, fourth = second * second;
    return y < 1 ? root : y == 1 ? first : y == 2 ? second : y == 3 ? third : fourth;
}

BUILTIN real pow(real x, real y) {
    if (is_small_power(y))
        return small_power(x, y);
    int places = biased_exponent(y) - BIAS;
    bool has_units = (places >= 0) & (places <= FRACTION_BITS);
    Bits below_two = significand(y) << places & (2 * HIDDEN - 1);
    bool odd = has_units & (below_two == HIDDEN);
    bool whole = has_units ? !(below_two & FRACTION) : places > 0;
    Wide result = raised(widened(x), widened(y), is_negative(x) & odd);
    result.nan |= is_negative(x) & is_finite(x) & !is_zero(x) & !whole;
    bool unit_base = (size_of(x) == UNITY) & (!is_negative(x) | (size_of(y) == INFINITE));
    return (is_zero(y) | unit_base) ? 1 : rounded(result);
}

BUILTIN real pown(real x, int n) {
    if (is_small_power(n))
        return small_power(x, n);
    return n ? rounded(raised(widened(x), from_integer(n), is_negative(x) & n)) : 1;
}

BUILTIN real powr(real x, real y) {
    return nan_if(is_negative(x) & !is_zero(x), rounded(raised(widened(x), widened(y), false)));
}

BUILTIN real sin(real x) {
    Wide result = sine(radians_as_angle(x));
    result.nan = !is_finite(x);
    result.negative ^= is_negative(x);
    return biased_exponent(x) < LEAST_ANGLE ? flushed(x) : rounded(result);
}

BUILTIN real cos(real x) {
    Wide result = sine(radians_as_angle(x) + QUARTER_TURN);
    result.nan = !is_finite(x);
    return biased_exponent(x) < LEAST_ANGLE ? 1 : rounded(result);
}

BUILTIN real sincos(real x, real *cosine) {
    *cosine = cos(x);
    return sin(x);
}
