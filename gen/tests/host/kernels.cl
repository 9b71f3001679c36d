// Small kernels that show what the host passed to them.
typedef struct { int count; float weight; } Pair;

__kernel void scale(float a, __global const float *x, __global float *y) {
    size_t i = get_global_id(0);
    y[i] = a * x[i];
}

__kernel void bump(__global int *data) { data[get_global_id(0)] += 1; }

__kernel void scalars(__global long *out, char c, ushort s, int i, ulong l) {
    out[0] = c;
    out[1] = s;
    out[2] = i;
    out[3] = l;
}

__kernel void wholes(__global float *out, float3 v, Pair p) {
    out[0] = v.x;
    out[1] = v.y;
    out[2] = v.z;
    out[3] = p.count;
    out[4] = p.weight;
}

__kernel void weigh(__global Pair *pairs) { pairs[get_global_id(0)].weight *= 2.0f; }

__kernel void sizes(__global uint *out) {
    if (get_global_id(0) + get_global_id(1) + get_global_id(2) ==
        get_global_offset(0) + get_global_offset(1) + get_global_offset(2)) {
        for (int d = 0; d < 3; d++) {
            out[d] = get_local_size(d);
            out[3 + d] = get_global_offset(d);
        }
        out[6] = get_work_dim();
    }
}

__kernel void addresses(__global ulong *out, __global const uchar *a, __global const int *b) {
    out[0] = (size_t)out;
    out[1] = (size_t)a;
    out[2] = (size_t)b;
}

__kernel void chain(__global int *first, __global int *second) {
    first[1] = 5;
    second[1] = second[0] + 1;
}

__attribute__((reqd_work_group_size(4, 2, 1)))
__kernel void fixed(__global uint *out) { out[get_global_id(0)] = get_local_size(0); }

__kernel void staged(__global uint *out, __local uint *room) {
    room[0] = get_local_size(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = room[0];
}

__kernel void step_once(__global uint *state) { state[0] = state[0] * 3 + 1; }

__attribute__((max_global_work_dim(0)))
__kernel void declared(__global uint *state) { state[0] += 1; }

__attribute__((uses_global_work_offset(0)))
__kernel void from_zero(__global uint *out) { out[get_global_id(0)] = 1; }
