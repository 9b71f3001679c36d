// Costly arithmetic that is seldom busy, each time for another reason.

float costly(float4 r) {
    return (r.x / r.y + r.z / r.w) / (r.x / r.w + r.y / r.z) + sqrt(r.x) * sqrt(r.y);
}

#define SCALE_ROW(condition, trips)                                                                \
    int me = get_global_id(0);                                                                     \
    float scale = costly(in[me]);                                                                  \
    if (condition)                                                                                 \
        for (int i = 0; i < (trips); i++) out[64 * me + i] = scale * i;

#define ARGUMENTS __global const float4 *restrict in, __global float *restrict out, int n

kernel void beside_a_long_loop(ARGUMENTS) { SCALE_ROW(true, 64) }
kernel void beside_a_loop_within_bounds(ARGUMENTS) { SCALE_ROW(me < 4 * n - 9, 64) }
kernel void beside_a_loop_to_an_argument(ARGUMENTS) { SCALE_ROW(true, n) }
kernel void beside_a_loop_that_one_item_runs(ARGUMENTS) { SCALE_ROW(me == n, 64) }
kernel void beside_a_loop_that_the_data_ends(ARGUMENTS) { SCALE_ROW(true, (int)in[me].x) }

kernel void in_an_outer_loop(ARGUMENTS) {
    for (int row = 0; row < n; row++) {
        float scale = costly(in[row]);
        for (int i = 0; i < 64; i++) out[64 * row + i] = scale * i;
    }
}

kernel void beside_a_recurrence(ARGUMENTS) {
    float sum = 1;
    for (int i = 0; i < 4 * n; i++) {
        float4 r = in[i];
        sum = sum * 0.5f + (r.x / r.y + r.z / r.w);
        out[i] = sum;
    }
}

kernel void run_once(ARGUMENTS) {
    float scale = costly(in[0]);
    for (int i = 0; i < 64 * n; i++) out[i] = scale * i;
}

kernel void in_the_setup(ARGUMENTS) {
    float scale = costly((float4)(n, n + 1, n * n / 3, n % (n - 9)));
    for (int i = 0; i < 64 * n; i++) out[i] = scale * i;
}

// Factors of several widths and signs meet at one multiplier.
kernel void integer_products(ARGUMENTS) {
    int me = get_global_id(0);
    int4 r = as_int4(in[me]) * 0x1E3779B1;
    short2 low = convert_short2(r.xy);
    int mix = low.x * low.y + (ushort)r.z * low.x + (uchar)r.w * (ushort)r.x + r.x * r.y + r.z * n;
    mix += r.x / (r.y >> 20) + (uint)r.z % (uint)(r.w >> 9 & 0xFFFF);
    for (int i = 0; i < 64; i++) out[64 * me + i] = mix + i;
}

kernel void always_busy(ARGUMENTS) { out[get_global_id(0)] = costly(in[get_global_id(0)]); }
