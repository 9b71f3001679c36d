// The exact math functions of half.

#define BITS 16
#define FUSED __ndpipe_op_fma16
#include "exact.h"
