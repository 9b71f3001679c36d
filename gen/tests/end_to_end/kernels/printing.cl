__kernel void formats(__global const float *f, __global const int *i, __global const double *d) {
    printf("plain 100%%\n");
    printf("%d %5u|%-4x|%c %hhd %ld %zu\n", i[0], i[1], i[1], 'A' + i[1], i[2], (long)i[0] << 33,
           sizeof(int));
    printf("%f %.2e %g %.17g\n", f[0], f[1], f[2], d[0]);
    printf("%.1v3hlf %#v2hhx\n", (float3)(f[0], f[1], 3), (uchar2)(i[1], 255));
    printf("%s, %6s é\n", "literal", i[0] < 0 ? "less" : "more");
    printf(i[0] < 0 ? "first %d\n" : "second %d\n", i[1]);
}

__attribute__((num_compute_units(2), num_simd_work_items(2), reqd_work_group_size(4, 1, 1)))
__kernel void steps(void) {
    int me = get_global_id(0);
    for (int step = 0; step < me % 3; step++)
        printf("%d step %d\n", me, step);
    if (me % 4)
        printf("%d done\n", me);
}

__kernel void flood(__global int *results) {
    results[get_global_id(0)] = printf("%v16ld\n", (long16)get_global_id(0));
}
