__attribute__((reqd_work_group_size(2, 1, 1), num_compute_units(3)))
kernel void global_lock(volatile global int *restrict lock, global int *restrict count, int plain) {
    while (atomic_xchg(lock, 1)) {}
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    *count += 1;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (plain)
        *lock = 0;
    else
        atomic_xchg(lock, 0);
}

__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void local_lock(global int *counts) {
    volatile local int lock;
    local int count;
    if (get_local_id(0) == 0)
        lock = count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    while (atomic_cmpxchg(&lock, 0, 1)) {}
    mem_fence(CLK_LOCAL_MEM_FENCE);
    count += 1;
    mem_fence(CLK_LOCAL_MEM_FENCE);
    lock = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    counts[get_global_id(0)] = count;
}

// The usual float add. A lane that loses tries again, and waits for nobody.
__attribute__((reqd_work_group_size(4, 1, 1), num_simd_work_items(2)))
kernel void float_sum(volatile global uint *sum) {
    uint old, seen = *sum;
    do {
        old = seen;
        seen = atomic_cmpxchg(sum, old, as_uint(as_float(old) + get_global_id(0)));
    } while (seen != old);
}
