// The exponential, the logarithm and the sine, on which the other functions are built.
//
// A `fine` core is good to about 32 bits, for a float that is computed further. The others are
// smaller, and just good enough to round.

#include "wide.h"

// With these whole bits, a power that saturates is out of the range of every result.
#define POWER_BITS (EXPONENT_BITS + 1)

// 2 to the power of a number that is given by its sign and size.
static Wide two_to_fixed(bool negative, Fixed size, bool fine) {
    int kept = BITS == 64 ? exp2_double_input_bits : fine ? exp2_fine_input_bits : exp2_input_bits;
    // One addition rounds to the bits that are kept, and makes the whole part the nearest integer.
    Fixed half_step = (Fixed)1 << (63 - kept);
    Fixed power = ((size ^ -(Fixed)negative) & -half_step) + ((Fixed)1 << 63 | half_step);
    Fixed value = BITS == 64 ? exp2_double_curve(power)
                  : fine     ? exp2_fine_curve(power)
                             : exp2_curve(power);
    return near_one(value, (_BitInt(POWER_BITS + 2))(power >> 64));
}

static Wide two_to(Wide power, bool fine) {
    Wide result = two_to_fixed(power.negative, fixed(power, POWER_BITS), fine);
    result.nan = power.nan;
    return result;
}

static Wide e_to(Wide power, bool fine) { return two_to(rough_product(power, LOG2_E), fine); }

// With x = 2^octaves * (1 + u), and u from -1/4 up to 1/2: octaves * per_octave + u * slope.
// The product is exact, so the result is as precise near x = 1 as anywhere.
static Wide logarithm(Wide x, Fixed slope, Fixed per_octave, int whole_bits) {
    bool halved = x.digits >> (TOP - 1) & 1;
    Exponent octaves = x.exponent + halved;
    _BitInt(TOP + 1) u = halved ? x.digits : (x.digits & (LEADING - 1)) << 1;
    // So that the product fits, the zeros that end a double and its slope are left off.
    int spare = BITS == 64 ? TOP - FRACTION_BITS : 0, point = 128 - whole_bits;
    Long product = (Long)(u >> spare) * (slope >> 2) << (point - (TOP + 1 - spare) - 62);
#if BITS == 64
    // The result of a sum or a product has digits there too, and a rough slope does for them.
    Long rest = (Long)(uchar)(u >> (spare - 8)) * (ushort)(slope >> 50);
    product += rest << (point - (TOP + 1 - spare + 8) - 14);
#endif
    Long sum = ((Long)octaves * per_octave << (point - 64)) + product;
    bool negative = x.exponent < 0;
    Wide result = normalised(sum ^ -(Long)negative, whole_bits - 1);
    result.nan = x.nan | (x.negative & !x.zero);
    result.infinite = x.infinite | x.zero;
    result.zero &= !result.infinite;
    result.negative = x.zero | (negative & !x.infinite);
    return result;
}

static Wide binary_logarithm(Wide x, bool fine) {
    ulong fraction = fraction_of(x);
    Fixed slope = BITS == 64 ? log2_double_curve(fraction)
                  : fine     ? log2_fine_curve(fraction)
                             : log2_curve(fraction);
    return logarithm(x, slope, (Fixed)1 << 64, EXPONENT_BITS);
}

static Wide natural_logarithm(Wide x, bool fine) {
    if (BITS == 64 || fine)
        return times(binary_logarithm(x, true), LN_2);
    Fixed per_octave = (fixed(LN_2, 0) + (1UL << 35)) >> 36 << 36;
    return logarithm(x, log_curve(fraction_of(x)), per_octave, EXPONENT_BITS - 1);
}

// |x|^y, with the sign that is asked for.
static Wide raised(Wide x, Wide y, bool negative) {
    Wide power = rough_product(binary_logarithm(absolute(x), true), y);
    return signed_as(negative, two_to(power, true));
}

// An angle is a fraction of a whole turn, in 128 bits.
#define QUARTER_TURN ((Long)1 << 126)

// Below this exponent, sin(x) rounds to x and cos(x) to 1.
#define LEAST_ANGLE (BIAS - (FRACTION_BITS + 1) / 2)

// The angle of |x| radians. Whole turns drop off the top, so a table gives just those bits of
// 1 / 2pi that matter at x's exponent. No number is nearer than 2^-BITS to a quarter turn.
static Long radians_as_angle(real x) {
    ulong row = (ulong)(biased_exponent(x) / 8) << (64 - (EXPONENT_BITS - 3));
    Long ulps = significand(x) << (biased_exponent(x) & 7);
    if (BITS == 32)
        return ulps * (turns_0_curve(row) << 64 | turns_1_curve(row));
    Long high = ulps * (turns_double_0_curve(row) << 64 | turns_double_1_curve(row));
    return high + (ulps * turns_double_2_curve(row) >> 64);
}

static Wide sine(Long angle) {
    bool falling = angle >> 126 & 1;
    Long quarters = (angle ^ -(Long)falling) << 2;
    Fixed ratio = BITS == 64 ? sine_double_curve(quarters >> 64) : sine_curve(quarters >> 64);
    Wide size = normalised(quarters, -1);
    size.digits &= -(LEADING >> (FRACTION_BITS + 4));  // More would only widen the shifter.
    return signed_as(angle >> 127, times(size, near_one(ratio, 0)));
}

// 1 / sqrt(x).
static Wide inverse_root(Wide x, bool fine) {
    bool odd = x.exponent & 1;
    ulong input = (ulong)odd << 63 | fraction_of(x) >> 1;
    Fixed value = BITS == 64 ? rsqrt_double_curve(input)
                  : fine     ? rsqrt_fine_curve(input)
                             : rsqrt_curve(input);
    Wide result = near_one(value, -x.exponent >> 1);
    result.nan = x.nan | (x.negative & !x.zero);
    result.infinite = x.zero;
    result.zero = x.infinite;
    return signed_as(x.negative, result);
}
