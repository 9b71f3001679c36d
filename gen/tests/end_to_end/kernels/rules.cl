// The smallest kernels that need each of the rules that keep pipelines correct.
#define ARGS __global uint *out, __global const uint *in, int n

// A work-item that skips a loop runs none of it, though the loop would stray and never end.
kernel void masked_loop(ARGS) {
    uint i = get_global_id(0), k = i & 1 ? 1 << 24 : 0;
    if (k == 0) {
        do {
            if (in[i + k] % 4 == 0) break;
            out[8 * i + k] = k;
        } while (++k != 8);
    }
}

// One recurrence passes through memory, and the other is read early and written late.
kernel void recurrences(ARGS) {
    uint i = get_global_id(0), at = i, sum = 0;
    for (uint k = 0; k < i % 8; k++) {
        uint before = sum;
        at = in[(at + sum) % 1024];
        sum = before + (at >> 20);
    }
    out[i] = sum;
}

// Work-items that sit an iteration out still reach its barriers.
kernel void barrier_in_loop(ARGS) {
    __local uint sums[256];
    uint l = get_local_id(0);
    sums[l] = in[get_global_id(0)];
    for (uint step = 1; step < get_local_size(0); step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint left = l >= step ? sums[l - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l >= step) sums[l] += left;
    }
    out[get_global_id(0)] = sums[l];
}

// An array, a value that only passes the loop, and the loop itself each hold the largest group.
kernel void held_across_barriers(ARGS) {
    __local uint turn;
    uint i = get_global_id(0), passing = in[i], mine[4] = {1, 2, 3, 4};
    for (int k = 0; k < n; k++) {
        if (get_local_id(0) == get_local_size(0) - 1) turn = i + k;
        barrier(CLK_LOCAL_MEM_FENCE);
        mine[(i + k) % 4] += turn;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i] = mine[passing % 4] ^ passing;
}

// Each work-item waits for the one before it to leave the loop.
kernel void spinning(volatile __global uint *baton) {
    uint i = get_global_id(0), value;
    while (!(value = baton[i])) {}
    baton[i + 1] = value + i;
}

kernel void endless(__global uint *out) {
    uint x = out[get_global_id(0)];
    while (x != 1)
        x *= 2;
    out[0] = x;
}
