// The trigonometric functions of float, other than the sine and cosine of radians.

#define BITS 32
#include "angles.h"

BUILTIN float tan(float x) {
    Long angle = radians_as_angle(x);
    Wide result = over(sine(angle), sine(angle + QUARTER_TURN));
    result.nan = !is_finite(x);
    result.negative ^= is_negative(x);
    return biased_exponent(x) < LEAST_ANGLE ? flushed(x) : rounded(result);
}
