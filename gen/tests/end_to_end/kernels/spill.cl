// Kernels whose private arrays are indexed at run time. Each item's answer depends on all of its own
// words, so a slot that two items share, or a store that comes late, shows.
// The loops stay rolled, or the arrays would become registers.
#define WORDS 12

uint digest(const uint *table, uint seed) {
    uint sum = 0;
#pragma unroll 1
    for (int i = 0; i < WORDS; i++)
        sum = sum * 3 + table[(i * 5 + seed) % WORDS];
    return sum;
}

#ifdef UNITS
__attribute__((num_compute_units(UNITS), num_simd_work_items(LANES)))
#endif
__attribute__((reqd_work_group_size(8, 1, 1)))
__kernel void plain(__global const uint *restrict seeds, __global uint *restrict out) {
    uint table[WORDS], seed = seeds[get_global_id(0)];
#pragma unroll 1
    for (int i = 0; i < WORDS; i++)
        table[i] = seed * (i + 1);
    out[get_global_id(0)] = digest(table, seed & 255);
    // Never read, but it is still on its way when the item is done with the array.
    table[seed % WORDS] = 0;
}

// Two arrays of different words are held across a barrier, one of them used at two widths.
__attribute__((num_simd_work_items(2), reqd_work_group_size(8, 1, 1)))
__kernel void waiting(__global const uint *restrict seeds, __global uint *restrict out) {
    __local uint shared[8];
    uchar small[5];
    union { uint words[3]; ushort halves[6]; } both;
    uint seed = seeds[get_global_id(0)], me = get_local_id(0);
#pragma unroll 1
    for (int i = 0; i < 5; i++)
        small[i] = seed >> i;
#pragma unroll 1
    for (int i = 0; i < 3; i++)
        both.words[i] = seed * (i + 1);
    shared[me] = seed;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint other = shared[7 - me];
    if (other & 1)
        small[other % 5] += 1;
    out[get_global_id(0)] = small[other % 5] + both.halves[other % 6];
}

__kernel void single(__global const uint *restrict seeds, __global uint *restrict out, int n) {
    uint counts[WORDS];
#pragma unroll 1
    for (int i = 0; i < WORDS; i++)
        counts[i] = 0;
    for (int i = 0; i < n; i++)
        counts[seeds[i] % WORDS] += i;
#pragma unroll 1
    for (int i = 0; i < WORDS; i++)
        out[i] = counts[i];
}
