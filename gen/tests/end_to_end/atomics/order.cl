#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

// Each work-item has words of its own, so the model's answer is the only right one.
#define CHAIN(p)                                            \
    *p = x[0];                                              \
    *out++ = atom_add(p, x[1]);                             \
    *out++ = atom_min(p, x[2]);                             \
    *out++ = *p;                                            \
    *p ^= x[3];                                             \
    *out++ = atom_cmpxchg(p, x[0] & 1 ? *p : x[1], x[2]);   \
    *out++ = atom_dec(p);

kernel void global_chain(global const long *restrict in, global long *words,
                         global long *restrict out) {
    int i = get_global_id(0);
    global long *p = words + i;
    long x[] = {in[4 * i], in[4 * i + 1], in[4 * i + 2], in[4 * i + 3]};
    out += 7 * i;
    CHAIN(p)
    *out++ = atomic_max((global uint *)p + 1, (uint)x[3]);
    *out = as_int(atomic_xchg((global float *)p, 1.5f));
}

__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void local_chain(global const ulong *restrict in, global ulong *restrict out) {
    local ulong words[8];
    int i = get_global_id(0);
    local ulong *p = words + get_local_id(0);
    ulong x[] = {in[4 * i], in[4 * i + 1], in[4 * i + 2], in[4 * i + 3]};
    out += 7 * i;
    CHAIN(p)
    *out++ = atomic_max((local int *)p + 1, (int)x[3]);
    *out = *p;
}

// Iterations collide at random, and the loop leaves on a value that it loads.
kernel void collide(global const uint *restrict steps, global int *cells, global int *restrict out) {
    for (int i = 0; steps[i]; i++) {
        uint step = steps[i];
        int before = cells[step & 3];
        out[i] = before + atomic_sub(cells + (step >> 2 & 3), i);
        cells[step >> 4 & 3] = step;
    }
}

// No iteration that starts ahead of the exit test may count.
kernel void until_zero(global const uint *restrict steps, global int *restrict count) {
    local int seen[4];
    for (int k = 0; k < 4; k++)
        seen[k] = 0;
    for (int i = 0; steps[i]; i++) {
        atomic_inc(count);
        atomic_inc(seen + (steps[i] & 3));
    }
    count[1] = seen[0] + seen[1] + seen[2] + seen[3];
}
