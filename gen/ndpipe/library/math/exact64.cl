// The exact math functions of double.

#define BITS 64
#define FUSED __ndpipe_op_fma64
#include "exact.h"
