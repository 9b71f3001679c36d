// The inexact math functions of half. Each is that of float, rounded again.

#include "../library.h"

#define OF_ONE(name)                                                                               \
    BUILTIN half name(half x) { return name((float)x); }
#define OF_TWO(name, second, wide)                                                                 \
    BUILTIN half name(half x, second y) { return name((float)x, (wide)y); }

OF_ONE(acos) OF_ONE(acosh) OF_ONE(acospi) OF_ONE(asin) OF_ONE(asinh) OF_ONE(asinpi)
OF_ONE(atan) OF_ONE(atanh) OF_ONE(atanpi) OF_ONE(cbrt) OF_ONE(cos) OF_ONE(cosh) OF_ONE(cospi)
OF_ONE(erf) OF_ONE(erfc) OF_ONE(exp) OF_ONE(exp10) OF_ONE(exp2) OF_ONE(expm1) OF_ONE(lgamma)
OF_ONE(log) OF_ONE(log10) OF_ONE(log1p) OF_ONE(log2) OF_ONE(rsqrt) OF_ONE(sin) OF_ONE(sinh)
OF_ONE(sinpi) OF_ONE(tan) OF_ONE(tanh) OF_ONE(tanpi) OF_ONE(tgamma)

OF_TWO(atan2, half, float) OF_TWO(atan2pi, half, float) OF_TWO(hypot, half, float)
OF_TWO(pow, half, float) OF_TWO(powr, half, float) OF_TWO(pown, int, int) OF_TWO(rootn, int, int)

BUILTIN half sincos(half x, half *cosine) {
    *cosine = cos((float)x);
    return sin((float)x);
}

BUILTIN half lgamma_r(half x, int *sign) { return lgamma_r((float)x, sign); }
