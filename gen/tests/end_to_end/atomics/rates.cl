__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void local_histogram(global const uchar *restrict keys, global uint *restrict counts) {
    local uint bins[16];
    int id = get_local_id(0);
    if (id < 16)
        bins[id] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(bins + (keys[get_global_id(0)] & 15));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < 16)
        counts[16 * get_group_id(0) + id] = bins[id];
}

kernel void loop_histogram(global const uchar *restrict keys, global uint *restrict ranks, int n) {
    local uint bins[256];
    for (int k = 0; k < 256; k++)
        bins[k] = 0;
    for (int i = 0; i < n; i++)
        ranks[i] = atomic_inc(bins + keys[i]);
}

kernel void global_histogram(global const ushort *restrict keys, global uint *restrict bins) {
    atomic_inc(bins + keys[get_global_id(0)]);
}

kernel void append(global uint *count, global uint *list) {
    list[atomic_inc(count)] = get_global_id(0);
}
