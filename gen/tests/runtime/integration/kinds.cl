// Every kind of argument and launch, with names that C or C++ would refuse.
typedef struct { char tag; long wide; short narrow[3]; } Record;
typedef struct { uchar bytes[3]; } Odd;

__kernel void values(char class, ushort new, long errno, double this, float3 base, uchar2 BASE,
                     Record template, Odd uint32_t, __constant int *$, __global long *out) {
    out[0] = class, out[1] = new, out[2] = errno, out[3] = as_long(this);
    out[4] = as_long(base.xz), out[5] = BASE.x << 8 | BASE.y;
    out[6] = template.tag + template.wide + template.narrow[2];
    out[7] = uint32_t.bytes[2] + *$;
}

// Writes the sizes that it was launched with.
__attribute__((max_work_group_size(12)))
__kernel void sizes(__global uint *out) {
    if (get_global_id(0) + get_global_id(1) + get_global_id(2)
        != get_global_offset(0) + get_global_offset(1) + get_global_offset(2)) return;
    vstore4((uint4)(get_work_dim(), get_global_size(0), get_global_size(1), get_global_size(2)), 0, out);
    vstore4((uint4)(get_local_size(0), get_local_size(1), get_local_size(2), get_num_groups(0)), 1, out);
    vstore4((uint4)(get_num_groups(2), get_global_id(0), get_global_id(1), get_global_id(2)), 2, out);
}

// Its macros would be those of `sizes`.
__attribute__((reqd_work_group_size(2, 2, 1), uses_global_work_offset(0)))
__kernel void Sizes(__attribute__((local_mem_size(64))) __local int *shared, __global int *out) {
    int item = get_local_id(0) + 2 * get_local_id(1);
    shared[item] = item;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[item] = shared[3 - item];
}

__kernel void areas(int index) {
    int table[8];
#pragma unroll 1
    for (int i = 0; i < 8; i++) table[i] = i + 35 + index;
    printf("%d\n", table[index]);
}
