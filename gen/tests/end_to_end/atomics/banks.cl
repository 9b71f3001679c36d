__attribute__((reqd_work_group_size(64, 1, 1), num_simd_work_items(4)))
kernel void copy(global const int *restrict in, global int *restrict out) {
    out[get_global_id(0)] = in[get_global_id(0)];
}

// Without restrict, these stores would share a unit if they were on one master.
kernel void spread(global const int *restrict at, global int *a, global int *b, int n) {
    for (int i = 0; i < n; i++) {
        a[at[i]] = i;
        b[at[i] ^ 1] = -i;
    }
}

__attribute__((num_compute_units(2)))
kernel void tally(global int *restrict a, global int *restrict b) {
    atomic_inc(a);
    atomic_add(b, get_global_id(0));
}
