// Each work-item applies every operator to one pair, and stores the results side by side.

// W is the unsigned type in which to do whatever may wrap.
#define INTEGERS(T, U, W) \
    kernel void on_##T(__global T *restrict out, __global const T##2 *restrict in) { \
        T a = in[get_global_id(0)].x, b = in[get_global_id(0)].y; \
        __global T *y = out + 32 * get_global_id(0); \
        y[0] = (W)a + b, y[1] = (W)a - b, y[2] = (W)a * b, y[3] = -(W)a; \
        y[4] = a / b, y[5] = a % b, y[6] = a / 8, y[7] = a % 8; \
        y[8] = (a & b) ^ (~a | 0x35), y[9] = (W)a << b, y[10] = a >> b, y[11] = (U)a >> b; \
        y[12] = (a < b) | (a <= b) << 1 | (a == b) << 2 | (a > -3) << 3 | (a && !b) << 4; \
        y[13] = (a < (U)b) | ((U)a >= (U)b) << 1 | ((char)a > (uchar)b) << 2; \
        y[14] = min(a, b), y[15] = max(a, b), y[16] = abs(a), y[17] = abs_diff(a, b); \
        y[18] = add_sat(a, b), y[19] = sub_sat(a, b), y[20] = mul_hi(a, b); \
        y[21] = rotate(a, b), y[22] = clamp(a, (T)3, (T)100); \
        y[23] = (W)a * -7, y[24] = (W)a * 0x5AD, y[25] = (char)a * (uchar)b; \
    }

INTEGERS(char, uchar, uint)
INTEGERS(uchar, char, uint)
INTEGERS(short, ushort, uint)
INTEGERS(ushort, short, uint)
INTEGERS(int, uint, uint)
INTEGERS(uint, int, uint)
INTEGERS(long, ulong, ulong)
INTEGERS(ulong, long, ulong)

#define FLOATS(T, OTHER, BITS) \
    kernel void on_##T(__global T *restrict out, __global const T##2 *restrict in) { \
        T a = in[get_global_id(0)].x, b = in[get_global_id(0)].y; \
        __global T *y = out + 32 * get_global_id(0); \
        BITS whole = as_##BITS(a); \
        y[0] = a - b, y[1] = a * b, y[2] = a / b, y[3] = sqrt(a), y[4] = -fabs(a); \
        y[5] = a * (T)1, y[6] = (OTHER)a, y[7] = whole, y[8] = (u##BITS)whole, y[9] = (char)whole; \
        y[10] = as_##T((BITS)a), y[11] = as_##T((BITS)(uchar)a); \
        y[12] = (a < b) | (a >= b) << 1 | (a == b) << 2 | (a != b) << 3 | !a << 4; \
    }

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
FLOATS(half, float, short)
FLOATS(float, double, int)
FLOATS(double, float, long)
