// Kernels that wait for each other. FENCE is empty, or a fence.
#include "ports.h"

channel int request, reply;
PORTS(ask);
AUTORUN __kernel void server(void) { while (1) PUT(reply, 3 * GET(request) + 1); }
__kernel void ask(int n) {
    for (int i = 0; i < n; i++) {
        PUT(request, GET(ask_in));
        FENCE;
        int first = GET(reply);
        FENCE;
        PUT(request, first & 255);
        FENCE;
        PUT(ask_out, GET(reply));
    }
}

channel int forth, back __attribute__((depth(1)));
STREAM(int, ring_out);
__kernel void ring(int n) {
    PUT(forth, 1);
    for (int i = 0; i < n; i++) {
        int v = GET(back);
        FENCE;
        PUT(ring_out, v);
        if (i + 1 < n) PUT(forth, v + i);
    }
}
__kernel void mirror(int n) {
    for (int i = 0; i < n; i++) {
        int v = GET(forth);
        FENCE;
        PUT(back, v ^ 5);
    }
}

// The two ends use the channels in one order, and the first write's value is the slower one.
channel int slow, quick, done;
STREAM(int, order_out);
__kernel void lead(int n) {
    for (int i = 1; i <= n; i++) {
        PUT(slow, 1000 / i);
        FENCE;
        for (int j = 0; j < 5; j++) PUT(quick, j);
        FENCE;
        PUT(order_out, GET(done));
    }
}
__kernel void follow(int n) {
    for (int i = 0; i < n; i++) {
        int sum = GET(slow);
        FENCE;
        for (int j = 0; j < 5; j++) sum += GET(quick);
        PUT(done, sum);
    }
}

STREAM(int, gate_in);
STREAM(int, gate_out);
STREAM(int, late_out);
__kernel void gated(__global int *restrict before, __global int *restrict after, int n) {
    for (int i = 0; i < n; i++) {
        before[i] = 1000 / (i + 1);
        PUT(gate_out, i * i);
        FENCE;
        after[i] = GET(gate_in);
    }
    PUT(late_out, n);
}

// Only the fence keeps an iteration's write behind the read of the one before.
PORTS(ending);
AUTORUN __kernel void ending(void) {
    for (int i = 0;; i++) {
        PUT(ending_out, i);
        GET(ending_in);
        mem_fence(CLK_CHANNEL_MEM_FENCE);
    }
}
PORTS(starting);
AUTORUN __kernel void starting(void) {
    for (int i = 0;; i++) {
        mem_fence(CLK_CHANNEL_MEM_FENCE);
        PUT(starting_out, i);
        GET(starting_in);
    }
}
