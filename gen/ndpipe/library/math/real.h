// The floating-point type of BITS bits, and its fields.

#include "../library.h"

#if BITS == 16
typedef half real;
typedef ushort Bits;
#define FRACTION_BITS 10
#define SUBNORMALS 1
#elif BITS == 32
typedef float real;
typedef uint Bits;
#define FRACTION_BITS 23
#define SUBNORMALS __NDPIPE_SUBNORMALS__
#else
typedef double real;
typedef ulong Bits;
#define FRACTION_BITS 52
#define SUBNORMALS 1
#endif

#define EXPONENT_BITS (BITS - 1 - FRACTION_BITS)
#define BIAS ((1 << (EXPONENT_BITS - 1)) - 1)
#define SIGN ((Bits)1 << (BITS - 1))
#define HIDDEN ((Bits)1 << FRACTION_BITS)
#define FRACTION (HIDDEN - 1)
#define UNITY ((Bits)BIAS << FRACTION_BITS)
#define INFINITE (SIGN - HIDDEN)
#define QUIET_NAN (INFINITE | HIDDEN >> 1)

static Bits bits_of(real x) { return __builtin_astype(x, Bits); }
static real from_bits(Bits bits) { return __builtin_astype(bits, real); }
static Bits size_of(real x) { return bits_of(x) & ~SIGN; }
static int biased_exponent(real x) { return size_of(x) >> FRACTION_BITS; }
static Bits significand(real x) { return (bits_of(x) & FRACTION) | HIDDEN; }
static real with_sign(bool negative, Bits size) { return from_bits((negative ? SIGN : 0) | size); }

static bool is_negative(real x) { return bits_of(x) >> (BITS - 1); }
static bool is_finite(real x) { return biased_exponent(x) != 2 * BIAS + 1; }
static bool is_nan(real x) { return !is_finite(x) & ((bits_of(x) & FRACTION) != 0); }
static bool is_zero(real x) { return SUBNORMALS ? !size_of(x) : !biased_exponent(x); }

static real flushed(real x) { return is_zero(x) ? with_sign(is_negative(x), 0) : x; }
static real nan_if(bool undefined, real x) { return undefined ? from_bits(QUIET_NAN) : x; }
