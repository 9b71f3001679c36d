// Barriers and local memory, with and without SIMD lanes and compute units.
#define ARGS __global uint *out, __global const uint *in, int n
#define SIZE(...) __attribute__((reqd_work_group_size(__VA_ARGS__)))
#define LANES(count) __attribute__((num_simd_work_items(count)))

__attribute__((max_work_group_size(24)))
kernel void swapped(ARGS) {
    __local uint ping[24], pong[24];
    __local uint *from = ping, *to = pong;
    uint l = get_local_id(0) + get_local_size(0) * get_local_id(1);
    uint i = get_global_id(0) + 32 * get_global_id(1);
    from[l] = in[i];
    for (int k = 0; k < n; k++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        to[l] = from[l] + from[l ? l - 1 : 0];
        __local uint *spare = from;
        from = to, to = spare;
    }
    out[i] = from[l];
}

uint mirrored(__local uint *shared, uint x) {
    shared[get_local_id(0)] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    x = shared[get_local_size(0) - 1 - get_local_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    return x;
}

// Groups differ in their trip counts, which come from memory.
SIZE(5, 1, 1)
kernel void nested_barriers(ARGS, __local __attribute__((local_mem_size(20))) uint *shared) {
    uint i = get_global_id(0), x = i, trips = in[get_group_id(0)];
    for (uint a = 0; a < trips % 4; a++) {
        for (uint b = 0; b <= a; b++) {
            if (trips >> (b + 4) & 1) break;
            x += mirrored(shared, x) * 4;
        }
        for (uint b = 0; b < x % 4; b++) x ^= 16 << b;
    }
    if (trips & 256) x -= 2 * mirrored(shared, x);
    out[i] = x;
}

SIZE(12, 1, 1)
kernel void global_fences(ARGS) {
    uint i = get_global_id(0), next = get_local_id(0) == 11 ? i - 11 : i + 1;
    for (int k = 0; k < n; k++) {
        uint x = out[next];
        barrier(CLK_GLOBAL_MEM_FENCE);
        out[i] = x * 3 + i;
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}

SIZE(12, 1, 1) LANES(4)
kernel void divergent_lanes(ARGS) {
    uint i = get_global_id(0), x = in[i], k, seen[4] = {0, 0, 0, 0};
    if (x % 8 == 0) return;
    for (k = 0; k < x >> 29; k++) {
        if (x >> k & 1) continue;
        for (int j = 0; j < n; j++) seen[(k + j) % 4] += k;
        if (seen[0] > 6) break;
    }
    out[i] = seen[x % 4] + 256 * k;
}

SIZE(6, 2, 1) LANES(2) __attribute__((num_compute_units(2)))
kernel void lanes_and_units(ARGS) {
    __local uint tile[2][6], corner;
    uint x = get_local_id(0), y = get_local_id(1);
    uint i = get_global_id(0) + 32 * get_global_id(1), value = in[i];
    for (uint k = 0; k <= get_group_id(0); k++) {
        tile[y][x] = value;
        if (x == 3 && y == 1) corner = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (value & 1) value += tile[1 - y][5 - x] ^ corner;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i] = value;
}

SIZE(1, 1, 1)
kernel void alone(ARGS) {
    __local uint shared[1];
    uint i = get_global_id(0), x = in[i];
    for (int k = 0; k < n; k++) x += mirrored(shared, x + k);
    out[i] = x;
}

SIZE(8, 1, 1)
kernel void banked(ARGS) {
    __local uint __attribute__((numbanks(4), bank_bits(3, 2), max_replicates(1))) cells[8][4];
    uint l = get_local_id(0), i = get_global_id(0), x = in[i];
    #pragma unroll
    for (int k = 0; k < 4; k++) cells[l][k] = x >> k;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = cells[x % 8][l % 4] + cells[x >> 29][1] + ((__local uchar *)cells)[x >> 4 & 127];
}
