// The hyperbolic functions of double, with the other kin of the exponential, and the roots.

#define BITS 64
#include "hyperbolic.h"
