#pragma OPENCL EXTENSION cl_intel_channels : enable
#define INTS global int *restrict
#define FLOATS global float *restrict

kernel void items(INTS a) { a[get_global_id(0)] += 1; }

__attribute__((reqd_work_group_size(4, 1, 1), num_simd_work_items(2), num_compute_units(2)))
kernel void lanes(INTS trips, INTS out) {
    int hash = 0;
    for (int k = 0; k < trips[get_global_id(0)]; k++) hash = hash * 3 ^ k;
    out[get_global_id(0)] = hash;
}

kernel void in_part(INTS out, int n) {
    int hash = 0;
    for (int row = 0; row < 5; row++) {
        #pragma unroll 4
        for (int k = 0; k < n; k++) hash += k ^ row;
    }
    *out = hash;
}

kernel void in_copies(INTS out, int n) {
    #pragma unroll
    for (int copy = 0; copy < 3; copy++) {
        int hash = copy;
        for (int k = 0; k < n; k++) hash = hash * 3 ^ k;
        out[copy] = hash;
    }
}

typedef struct { int used, unused[15]; } Wide;
kernel void one_field(global Wide *restrict in, global int16 *restrict out) {
    Wide whole = in[get_global_id(0)];
    out[get_global_id(0)] = whole.used;
}

kernel void some_sums(FLOATS a, int n) {
    for (int i = 1; i <= n; i++)
        if (a[i] > 0) a[0] += a[i];
}

kernel void chase(INTS next, int n) {
    int at = 0;
    while (n--) at = next[at];
    *next = at;
}

channel int values;
kernel void give(int n) {
    for (int i = 0; i < n; i++) {
        write_channel_intel(values, i);
        write_channel_intel(values, -i);
    }
}
kernel void take(INTS out, int n) {
    for (int i = 0; i < n; i++) *out ^= read_channel_intel(values) - read_channel_intel(values);
}

kernel void left_early(INTS a, int n) {
    for (int step = 1;; step++) {
        a[get_global_id(0)] += step;
        barrier(CLK_GLOBAL_MEM_FENCE);
        if (step == n) break;
    }
}
