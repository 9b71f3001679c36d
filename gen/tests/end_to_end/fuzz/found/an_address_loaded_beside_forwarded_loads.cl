// {"seed": 47, "options": [], "cramped": null, "local_size": null, "grains": {"xs": 4, "ys": 4, "zs": 4, "in": 4, "flat": 4}}
// The look-up for `xs[i + 1]` waits for the atomic's check, so `in[3]` must not wait for the look-up.
__kernel void k(__global const ulong *restrict in, __global int *xs, uint q) {
    for (int i = 0; i < ((q | 16) & 31); i++) {
        xs[(q >> (i + 3) % 29) & 31] += xs[i + 1];
        atomic_sub(xs + (in[3] & 1), 2);
    }
}
