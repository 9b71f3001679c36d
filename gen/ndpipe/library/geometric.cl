// The geometric functions, for half, float and double.

#include "library.h"

#define EACH(k, first, end) _Pragma("unroll") for (int k = first; k < end; k++)

// The forms on vectors of N elements of the type T.
#define VECTOR_FORMS(T, N)                                                                        \
    BUILTIN T dot(T##N p, T##N q) {                                                               \
        T sum = p[0] * q[0];                                                                      \
        EACH(k, 1, N) sum += p[k] * q[k];                                                         \
        return sum;                                                                               \
    }                                                                                             \
    /* Brings the largest element near 1, where squares neither overflow nor vanish. */           \
    static BUILTIN T##N levelled(T##N p, int *power) {                                            \
        *power = scale_of(p[0]);                                                                  \
        EACH(k, 1, N) *power = max(*power, scale_of(p[k]));                                       \
        EACH(k, 0, N) p[k] = scaled(p[k], -*power);                                               \
        return p;                                                                                 \
    }                                                                                             \
    static BUILTIN T##N unit(T##N p) {                                                            \
        T sum = dot(p, p);                                                                        \
        return p * (sum == 0 ? (T)1 : 1 / sqrt(sum));                                             \
    }                                                                                             \
    BUILTIN T length(T##N p) {                                                                    \
        int power;                                                                                \
        p = levelled(p, &power);                                                                  \
        return scaled(sqrt(dot(p, p)), power);                                                    \
    }                                                                                             \
    BUILTIN T distance(T##N p, T##N q) { return length(p - q); }                                  \
    BUILTIN T##N normalize(T##N p) {                                                              \
        int power, infinite = any(isinf(p));                                                      \
        T##N q = levelled(p, &power);                                                             \
        EACH(k, 0, N) q[k] = infinite ? beside_infinity(p[k]) : q[k];                             \
        return unit(q);                                                                           \
    }

#define OTHER_FORMS(T)                                                                            \
    /* What stands for an element in the direction of a vector that has an infinity. */           \
    static BUILTIN T beside_infinity(T x) {                                                       \
        T size = isinf(x) ? (T)1 : (T)0;                                                          \
        return isnan(x) ? x : signbit(x) ? -size : size;                                          \
    }                                                                                             \
    BUILTIN T dot(T p, T q) { return p * q; }                                                     \
    BUILTIN T length(T p) { return fabs(p); }                                                     \
    BUILTIN T distance(T p, T q) { return fabs(p - q); }                                          \
    BUILTIN T normalize(T p) { return p > 0 ? (T)1 : p < 0 ? (T)-1 : p; }                         \
    BUILTIN T##3 cross(T##3 p, T##3 q) { return p.yzx * q.zxy - p.zxy * q.yzx; }                  \
    BUILTIN T##4 cross(T##4 p, T##4 q) { return (T##4)(cross(p.xyz, q.xyz), (T)0); }

#define FAST_FORMS(N)                                                                             \
    BUILTIN float fast_length(float##N p) { return sqrt(dot(p, p)); }                             \
    BUILTIN float fast_distance(float##N p, float##N q) { return fast_length(p - q); }            \
    BUILTIN float##N fast_normalize(float##N p) { return unit(p); }

// The exponent of x, kept where both 2^n and 2^-n are normal numbers.
static BUILTIN int scale_of(half x) { return clamp(as_short(x) >> 10 & 0x1F, 1, 29) - 15; }
static BUILTIN int scale_of(float x) { return clamp(as_int(x) >> 23 & 0xFF, 1, 253) - 127; }
static BUILTIN int scale_of(double x) {
    return clamp((int)(as_long(x) >> 52) & 0x7FF, 1, 2045) - 1023;
}

// x * 2^n. Without subnormals that needs no multiplier.
static BUILTIN half scaled(half x, int n) { return x * as_half((short)((n + 15) << 10)); }
static BUILTIN double scaled(double x, int n) { return x * as_double((long)(n + 1023) << 52); }
static BUILTIN float scaled(float x, int n) {
#if __NDPIPE_SUBNORMALS__
    return x * as_float((n + 127) << 23);
#else
    int old = as_int(x) >> 23 & 0xFF, new = (short)(old + n);
    int size = new > 254 ? 0x7F800000 : new << 23 | (as_int(x) & 0x7FFFFF);
    size = (old == 0) | (new < 1) ? 0 : size & INT_MAX;
    return old == 0xFF ? x : as_float((as_int(x) & INT_MIN) | size);
#endif
}

#define ALL_FORMS(T) OTHER_FORMS(T) VECTOR_FORMS(T, 2) VECTOR_FORMS(T, 3) VECTOR_FORMS(T, 4)
ALL_FORMS(half)
ALL_FORMS(float)
ALL_FORMS(double)

BUILTIN float fast_length(float p) { return length(p); }
BUILTIN float fast_distance(float p, float q) { return distance(p, q); }
BUILTIN float fast_normalize(float p) { return normalize(p); }
FAST_FORMS(2)
FAST_FORMS(3)
FAST_FORMS(4)
