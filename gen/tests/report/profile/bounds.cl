kernel void stream(global const int *restrict in, global int *restrict out) {
    out[get_global_id(0)] = in[get_global_id(0)] + 1;
}

kernel void strided(global const int *restrict in, global int *restrict out) {
    size_t i = get_global_id(0);
    out[i] = in[64 * i] + in[64 * i + 32];
}

kernel void table(global const int *restrict key, global const int *restrict values,
                  global int *restrict out) {
    out[get_global_id(0)] = values[key[get_global_id(0)]];
}

kernel void sum(global const float *restrict in, global float *restrict out, int n) {
    float total = 0;
    for (int i = 0; i < n; i++) total += in[i];
    *out = total;
}

kernel void chase(global volatile const int *next, global int *restrict out, int n) {
    int at = 0;
    for (int i = 0; i < n; i++)
        at = next[at];
    *out = at;
}

__attribute__((reqd_work_group_size(16, 1, 1)))
kernel void mirror(global const int *restrict in, global int *restrict out) {
    local int tile[16];
    tile[get_local_id(0)] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = tile[15 - get_local_id(0)];
}

__attribute__((reqd_work_group_size(8, 1, 1), num_simd_work_items(2), num_compute_units(2)))
kernel void evens(global int *out) {
    if (get_global_id(0) % 2 == 0) out[get_global_id(0)] = 1;
}
