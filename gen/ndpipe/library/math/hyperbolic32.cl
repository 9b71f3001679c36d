// The hyperbolic functions of float, with the other kin of the exponential, and the roots.

#define BITS 32
#include "hyperbolic.h"
