// The exact math functions of float.

#define BITS 32
#define FUSED __ndpipe_op_fma32
#include "exact.h"
