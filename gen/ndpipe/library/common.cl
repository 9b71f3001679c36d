// The common functions, for half, float and double.

#include "library.h"

#define T half
#include "common.h"
#undef T
#define T float
#include "common.h"
#undef T
#define T double
#include "common.h"
