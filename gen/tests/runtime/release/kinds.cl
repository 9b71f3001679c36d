// kinds.json is the manifest.json that ndpipe 0.1 wrote for this, with --private-memory=global.
#pragma OPENCL EXTENSION cl_intel_channels : enable
typedef struct { int n; float x; } Pair;
channel int3 rx __attribute__((io("rx")));
channel Pair tx __attribute__((io("tx")));

__attribute__((max_global_work_dim(0), autorun))
kernel void relay(void) {
    while (1) write_channel_intel(tx, (Pair){read_channel_intel(rx).x, 1.0f});
}

__attribute__((reqd_work_group_size(4, 2, 1)))
kernel void grouped(global float3 *v, constant Pair *pairs, local short *room, Pair p, uchar c) {
    int table[64];
    for (int i = 0; i < 64; i++) table[i] = pairs[i].n;
    room[get_local_id(0)] = c;
    barrier(CLK_LOCAL_MEM_FENCE);
    v[get_global_id(0)].x = table[room[0] & 63] + p.x;
}

kernel void talk(global const int *unused, long n) { printf("%s %ld\n", n ? "some" : "none", n); }
