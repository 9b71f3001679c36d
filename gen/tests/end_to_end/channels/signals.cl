// A channel announces data that is in global memory.
#include "ports.h"

channel int fenced_ready, fenced_free;
STREAM(int, fenced_out);
__kernel void fenced_writer(__global int *box, int n) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < 3; j++) box[j] = 10 * i + j;
        mem_fence(CLK_GLOBAL_MEM_FENCE | CLK_CHANNEL_MEM_FENCE);
        PUT(fenced_ready, i);
        GET(fenced_free);
        mem_fence(CLK_GLOBAL_MEM_FENCE | CLK_CHANNEL_MEM_FENCE);
    }
}
__kernel void fenced_reader(__global const int *box, int n) {
    for (int i = 0; i < n; i++) {
        GET(fenced_ready);
        mem_fence(CLK_GLOBAL_MEM_FENCE | CLK_CHANNEL_MEM_FENCE);
        PUT(fenced_out, box[0] + box[2]);
        mem_fence(CLK_GLOBAL_MEM_FENCE | CLK_CHANNEL_MEM_FENCE);
        PUT(fenced_free, 0);
    }
}

channel int rising_ready;
STREAM(int, rising_out);
__kernel void rising_writer(__global int *restrict box, int n) {
    for (int i = 0; i < n; i++) {
        box[i] = 20 * i + 2;
        mem_fence(CLK_GLOBAL_MEM_FENCE);
        PUT(rising_ready, i);
    }
}
__kernel void rising_reader(__global const int *restrict box, int n) {
    for (int i = 0; i < n; i++) {
        GET(rising_ready);
        mem_fence(CLK_GLOBAL_MEM_FENCE);
        PUT(rising_out, box[i]);
    }
}

channel int plain_ready, plain_free;
STREAM(int, plain_out);
__kernel void plain_writer(__global int *box, int n) {
    for (int i = 0; i < n; i++) {
        box[0] = 20 * i + 2;
        PUT(plain_ready, i);
        GET(plain_free);
    }
}
__kernel void plain_reader(volatile __global int *box, int n) {
    for (int i = 0; i < n; i++) {
        GET(plain_ready);
        PUT(plain_out, box[0]);
        PUT(plain_free, 0);
    }
}

// Each write announces the store of the iteration before.
channel int lagging_ready;
STREAM(int, lagging_out);
__kernel void lagging_writer(__global int *box, int n) {
    for (int i = 0; i <= n; i++) {
        if (i) PUT(lagging_ready, i - 1);
        box[i] = 20 * i + 2;
    }
}
__kernel void lagging_reader(volatile __global int *box, int n) {
    for (int i = 0; i < n; i++) PUT(lagging_out, box[GET(lagging_ready)]);
}

// A barrier is a fence too.
channel int items_ready;
STREAM(int, items_out);
__kernel void items_writer(__global int *box) {
    int i = get_global_id(0);
    box[i] = 20 * i + 2;
    barrier(CLK_GLOBAL_MEM_FENCE);
    PUT(items_ready, i ^ 1);
}
__kernel void items_reader(__global int *box) {
    int theirs = GET(items_ready);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    PUT(items_out, box[get_global_id(0) ^ 1] - 20 * (theirs - get_global_id(0)));
}
