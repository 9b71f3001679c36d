// The common functions, for float and double.

#include "library.h"

#define T float
#include "common.h"
#undef T
#define T double
#include "common.h"
