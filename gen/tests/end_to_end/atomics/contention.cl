// Every lane of every unit draws tickets from one counter, at two call sites.
__attribute__((reqd_work_group_size(16, 1, 1), num_simd_work_items(2), num_compute_units(2)))
kernel void tickets(global uint *restrict counter, global uint *restrict drawn) {
    int i = get_global_id(0);
    drawn[i] = i % 3 ? atomic_inc(counter) : atom_add(counter, 1u);
}

// Runs beside `tickets`, on the same counter.
kernel void rival(global uint *restrict counter, global uint *restrict drawn, int n) {
    for (int i = 0; i < n; i++)
        drawn[i] = atomic_inc(counter);
}

__attribute__((reqd_work_group_size(16, 1, 1), num_simd_work_items(4)))
kernel void ranks(global const uint *restrict keys, global uint *restrict rank,
                  global uint *restrict sizes) {
    local uint bins[16];
    int i = get_global_id(0);
    bins[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    rank[i] = atomic_inc(&bins[keys[i] & 15]);
    barrier(CLK_LOCAL_MEM_FENCE);
    sizes[i] = bins[get_local_id(0)];
}

// The last group to finish sees every other's plain stores.
__attribute__((reqd_work_group_size(1, 1, 1), num_compute_units(2)))
kernel void last_one(global int *restrict arrived, volatile global int *restrict parts,
                     global int *restrict total) {
    int n = get_global_size(0);
    parts[get_global_id(0)] = get_global_id(0) + 1;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (atomic_inc(arrived) == n - 1) {
        int sum = 0;
        for (int k = 0; k < n; k++)
            sum += parts[k];
        *total = sum;
    }
}
