// Numbers with more digits and more range than `real`, in which the math functions work.
//
// All is integer arithmetic. The compiler keeps only the bits that can vary and that reach the
// result, so a wide type costs nothing, and neither does a flag that is known.

#include "real.h"

typedef unsigned _BitInt(128) Long;
// A `Fixed` has 64 bits on each side of its point.
typedef Long Fixed;
typedef _BitInt(EXPONENT_BITS + 4) Exponent;

// Half a significand fills whole DSP blocks.
#define HALF_BITS (BITS == 64 ? 36 : 18)
#define TOP (2 * HALF_BITS - 1)
#define LEADING ((Long)1 << TOP)

// The size is digits / LEADING * 2^exponent, and the LEADING bit is set. The first three flags
// override that, and `nan` overrides the other flags too. LLVM would keep padding in memory.
typedef struct __attribute__((packed)) {
    bool nan, infinite, zero, negative;
    Exponent exponent;
    Long digits;
} Wide;

// From two halves of 36 bits.
static Wide number(int exponent, ulong high, ulong low) {
    Long digits = BITS < 64 ? high + (low >> 35) : (Long)high << 36 | low;
    return (Wide){.exponent = exponent, .digits = digits};
}

#define ONE number(0, 1UL << 35, 0)

// A curve takes a fraction of 64 bits, of which it looks at the top ones.
#define CURVE(name, input_bits, point)                                                             \
    ulong __ndpipe_op_##name(ulong);                                                               \
    enum { name##_input_bits = input_bits };                                                       \
    static Fixed name##_curve(ulong x) {                                                           \
        return (Fixed)__ndpipe_op_##name(x >> (64 - input_bits)) << (64 - point);                  \
    }

#include "derived.h"

#if BITS == 64
#define CURVE_OF(name) name##_double_curve
#else
#define CURVE_OF(name) name##_curve
#endif

static Wide signed_as(bool negative, Wide x) {
    x.negative = negative;
    return x;
}

static Wide absolute(Wide x) { return signed_as(false, x); }
static Wide negated(Wide x) { return signed_as(!x.negative, x); }

static Wide scaled(Wide x, int power) {
    x.exponent += power;
    return x;
}

// The digits after the leading one, as a curve takes them.
static ulong fraction_of(Wide x) { return x.digits << (128 - TOP) >> 64; }

// The top bit of `bits` stands for 2^exponent. It counts as zero unless its top BITS hold a one.
static Wide normalised(Long bits, int exponent) {
    int zeros = 0;
#pragma unroll
    for (int step = BITS / 2; step; step /= 2) {
        bool empty = !(bits >> (128 - step));
        bits = empty ? bits << step : bits;
        zeros |= empty ? step : 0;
    }
    Long digits = bits >> (127 - TOP) | LEADING;
    return (Wide){.zero = !(bits >> 127), .exponent = exponent - zeros, .digits = digits};
}

// For digits that are one place short, or none.
static Wide tidied(Wide x) {
    bool full = x.digits >> TOP & 1;
    x.digits = ((full ? x.digits : x.digits << 1) & (LEADING - 1)) | LEADING;
    x.exponent -= !full;
    return x;
}

// value * 2^exponent, for a value from 1/2 up to 2.
static Wide near_one(Fixed value, int exponent) {
    return tidied((Wide){.exponent = exponent, .digits = value << 63 >> (127 - TOP)});
}

// The size, which saturates just below 2^whole_bits.
static Fixed fixed(Wide x, int whole_bits) {
    Exponent distance = whole_bits - 1 - x.exponent;
    Fixed most = ((Fixed)1 << (64 + whole_bits)) - 1;
    Fixed shifted = x.digits << (127 - TOP) >> (64 - whole_bits) >> (distance & (2 * BITS - 1));
    bool saturates = x.infinite | (!x.zero & (distance < 0));
    bool vanishes = x.zero | (distance >= 2 * BITS);
    return saturates ? most : vanishes ? 0 : shifted;
}

// A product that is not yet `tidied`, which `fixed` does not need. The low halves never meet.
static Wide rough_product(Wide x, Wide y) {
    Long low = ((Long)1 << HALF_BITS) - 1;
    Long x_high = x.digits >> HALF_BITS, y_high = y.digits >> HALF_BITS;
    Long across = x_high * (y.digits & low) + y_high * (x.digits & low);
    Wide product = {
        .infinite = x.infinite | y.infinite,
        .zero = x.zero | y.zero,
        .negative = x.negative ^ y.negative,
        .exponent = x.exponent + y.exponent + 1,
        .digits = (x_high * y_high + (across >> HALF_BITS)) & (2 * LEADING - 1),
    };
    product.nan = x.nan | y.nan | (product.infinite & product.zero);
    return product;
}

static Wide times(Wide x, Wide y) { return tidied(rough_product(x, y)); }

static Wide widened(real x) {
    int biased = biased_exponent(x);
    Long bits = (Long)significand(x) << (127 - FRACTION_BITS);
    Wide wide = {.exponent = biased - BIAS, .digits = bits >> (127 - TOP)};
    if (SUBNORMALS)
        wide = normalised(bits ^ (Long)!biased << 127, (biased | !biased) - BIAS);
    wide.nan = is_nan(x);
    wide.infinite = !is_finite(x);
    wide.zero = is_zero(x);
    wide.negative = is_negative(x);
    return wide;
}

// A tie goes away from zero, unless the result is subnormal and `to_even` is set.
static real packed(Wide x, bool to_even) {
    Exponent biased = x.exponent + BIAS;
    bool tiny = biased <= 0;
    Bits halves = x.digits >> (TOP - FRACTION_BITS - 1), size;
    bool vanishes;
    if (SUBNORMALS) {
        Exponent distance = tiny ? 1 - biased : 0;
        Bits kept = halves >> (int)distance;
        bool stays = to_even & (kept << (int)distance == halves) & !(kept & 2);
        size = (Bits)(tiny ? 0 : biased) << (FRACTION_BITS + 1) | (kept & (2 * HIDDEN - 1));
        size = (size + !stays) >> 1;
        vanishes = distance >= BITS;
    } else {
        // Only a fraction of all ones rounds up from the top of the subnormals.
        size = (Bits)biased << (FRACTION_BITS + 1) | (halves & (2 * HIDDEN - 1)) | tiny;
        size = (size + 1) >> 1;
        vanishes = tiny & ((biased < 0) | !(size & HIDDEN));
    }
    bool overflows = x.infinite | (!x.zero & (biased > 2 * BIAS));
    size = overflows ? INFINITE : (x.zero | vanishes) ? 0 : size;
    return nan_if(x.nan, with_sign(x.negative, size));
}

static real rounded(Wide x) { return packed(x, false); }

static Wide from_integer(int n) {
    uint size = n < 0 ? -(uint)n : n;
    return signed_as(n < 0, normalised((Long)size << 96, 31));
}
