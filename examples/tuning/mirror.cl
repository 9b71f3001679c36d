// A value that is loaded before a barrier and used after it has to wait in the barrier's buffer.
#ifndef BIAS
#define BIAS int
#endif

__attribute__((reqd_work_group_size(512, 1, 1)))
__kernel void mirror(__global const int *restrict a, __global const int *restrict b,
                     __global int *restrict out) {
    __local int words[512];
    int id = get_global_id(0), x = get_local_id(0);
    BIAS bias = b[id];
    words[x] = a[id];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[id] = words[511 - x] + bias;
}
