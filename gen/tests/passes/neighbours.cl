// Accesses at constant distances: stencils, and the fields of structs and vectors.
#define IN __global const int *restrict
#define OUT __global int *restrict
#define LANES(n) __attribute__((reqd_work_group_size(64, 1, 1), num_simd_work_items(n)))
#define EDGED(i) (((i) > 0 ? a[(i) - 1] : 7) + 2 * a[i] + ((i) < n - 1 ? 4 * a[(i) + 1] : 9))

__kernel void inner(IN a, OUT out, int n) {
    int i = get_global_id(0);
    if (i > 0 && i < n - 1) out[i] = a[i - 1] + 2 * a[i] + 4 * a[i + 1];
}

__kernel void edged(IN a, OUT out, int n) {
    int i = get_global_id(0);
    out[i] = EDGED(i);
}

LANES(4) __kernel void edged_lanes(IN a, OUT out, int n) {
    int i = get_global_id(0);
    out[i] = EDGED(i);
}

__kernel void hollow(IN a, OUT out, int n) {
    int i = get_global_id(0);
    out[i] = (i > 1 ? a[i - 2] : 0) - (i < n - 2 ? a[i + 2] : 0);
}

__kernel void edged_loop(IN a, OUT out, int n) {
    for (int i = 0; i < n; i++) out[i] = EDGED(i);
}

__kernel void unrolled_loop(IN a, OUT out, int n) {
    for (int i = 0; i < n; i += 2) {
        int even = EDGED(i), odd = EDGED(i + 1);
        out[i] = even;
        out[i + 1] = odd;
    }
}

__kernel void unrestricted_loop(__global const int *a, __global int *out, int n) {
    for (int i = 1; i < n - 1; i++) out[i] = a[i - 1] + 2 * a[i] + 4 * a[i + 1];
}

__kernel void in_place(OUT a, int n) {
    for (int i = 1; i < n - 1; i++) a[i] = a[i - 1] + 2 * a[i] + 4 * a[i + 1];
}

struct Mixed { int key; short weight; char tag, unused; int skipped; int last; };

__kernel void fields(__global const struct Mixed *restrict a, __global struct Mixed *restrict out) {
    size_t i = get_global_id(0);
    int tag = a[i].tag;
    int key = a[i].key;
    out[i].last = key + tag;
    out[i].weight = a[i].weight + 1;
    if (i & 1) out[i].tag = tag;
    out[i].key = i & 2 ? a[i].last : 0;
}

LANES(2) __kernel void fields_lanes(__global const struct Mixed *restrict a, OUT out) {
    size_t i = get_global_id(0);
    out[i] = a[i].key + a[i].tag + a[i].last;
}

__kernel void whole(__global const struct Mixed *restrict a, __global struct Mixed *restrict out) {
    struct Mixed item = a[get_global_id(0)];
    item.key += item.weight;
    out[get_global_id(0)] = item;
}

__kernel void components(__global const int4 *restrict a, __global int4 *restrict out) {
    size_t i = get_global_id(0);
    out[i] = (int4)(a[i].w, a[i].x + a[i].z, a[i].y, 1);
}
