// The trigonometric functions of double, other than the sine and cosine of radians.

#define BITS 64
#include "angles.h"
