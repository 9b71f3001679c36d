// The common inexact functions of double.

#define BITS 64
#include "elementary.h"

BUILTIN double rsqrt(double x) { return 1 / sqrt(x); }
BUILTIN double tan(double x) { return sin(x) / cos(x); }
