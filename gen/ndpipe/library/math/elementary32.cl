// The common inexact functions of float, and their quick forms.

#define BITS 32
#include "elementary.h"

BUILTIN float rsqrt(float x) { return rounded(inverse_root(widened(x), false)); }

// The quick forms are the functions themselves, which take an input every cycle as it is.
#define QUICK_FORMS(name, parameters, value)                                                       \
    BUILTIN float native_##name parameters { return value; }                                       \
    BUILTIN float half_##name parameters { return value; }

QUICK_FORMS(cos, (float x), cos(x))
QUICK_FORMS(divide, (float x, float y), x / y)
QUICK_FORMS(exp, (float x), exp(x))
QUICK_FORMS(exp2, (float x), exp2(x))
QUICK_FORMS(exp10, (float x), exp10(x))
QUICK_FORMS(log, (float x), log(x))
QUICK_FORMS(log2, (float x), log2(x))
QUICK_FORMS(log10, (float x), log10(x))
QUICK_FORMS(powr, (float x, float y), powr(x, y))
QUICK_FORMS(recip, (float x), 1 / x)
QUICK_FORMS(rsqrt, (float x), rsqrt(x))
QUICK_FORMS(sin, (float x), sin(x))
QUICK_FORMS(sqrt, (float x), sqrt(x))
QUICK_FORMS(tan, (float x), tan(x))
