// Sums READS arrays into WRITES others, 16 words a cycle, starting `offset` words into each.
#define IN __global const uint *restrict
#define OUT __global uint *restrict

__attribute__((reqd_work_group_size(256, 1, 1), num_simd_work_items(16)))
__kernel void streams(IN a, IN b, IN c, IN d, OUT x, OUT y, uint offset) {
    size_t i = get_global_id(0) + offset;
    uint sum = a[i];
    if (READS > 1) sum += b[i];
    if (READS > 2) sum += c[i];
    if (READS > 3) sum += d[i];
    // The host's numbers never add up to UINT_MAX, but the compiler must read them to find out.
    if (WRITES > 0 || sum == UINT_MAX) x[i] = sum;
    if (WRITES > 1) y[i] = ~sum;
}
