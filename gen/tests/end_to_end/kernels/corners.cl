// Pointers that are hard to follow, and kernels with next to nothing in them.
#define ARGS __global uint *out, __global const uint *in, int n

kernel void pointers_in_memory(ARGS) {
    uint i = get_global_id(0), a = 1, b = 2;
    uint *mine[2] = {&a, &b};
    __global uint *halves[2] = {out, out + 1024};
    *mine[i & 1] = 5 + n;
    halves[i >> 1 & 1][i] = a + 16 * b;
}

kernel void pointers_as_numbers(ARGS) {
    __local uint first[50], second[50];
    uint l = get_local_id(0), i = get_global_id(0);
    __local uint *chosen = n ? first : 0;
    *(__local uint *)((size_t)first + 4 * l) = i;
    second[l] = ~i;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint x = (chosen ? chosen[0] : second[0]) + (&first[l] - first) + (out + i < out + 9);
    *(__global uint *)((size_t)out + 4 * i) = x;
}

kernel void small_things(ARGS) {
    volatile uint kept = n;
    bool flags[3] = {false, true, false};
    union { uint word; uchar bytes[4]; } both = {get_global_id(0) * 0x01030507};
    __local uchar only;
    if (get_local_id(0) == 0) only = get_group_id(0) + kept++;
    mem_fence(CLK_LOCAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE);
    flags[n & 1] = both.bytes[only & 3] & 4;
    out[get_global_id(0)] = only + flags[get_local_id(0) & 1] + kept;
}

kernel void calls_a_kernel(ARGS) { small_things(out + 100, in, n + 1); }

kernel void in_ram_by_request(ARGS) {
    uint __attribute__((memory, private_copies(2))) pair[2] = {get_global_id(0), 7};
    for (int k = 0; k < n; k++) pair[1] = 3 * pair[1] + pair[0];
    out[get_global_id(0)] = pair[1];
}

kernel void nothing() {}

kernel void nothing_in_groups(__global uint *unused, __local uint *spare) {
    __local uint unread[4];
    unread[get_local_id(0)] = 1;
    for (int k = 0; k < 3; k++) barrier(CLK_LOCAL_MEM_FENCE);
    barrier(CLK_GLOBAL_MEM_FENCE);
}
