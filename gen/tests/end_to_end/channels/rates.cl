// A quick operation beside a load. Each loop should start an iteration every cycle.
#include "ports.h"

#define ARGS __global const int *restrict in, __global int *restrict copy, int n
PORTS(added);
STREAM(int, chosen_out);
STREAM(int, counted_out);
STREAM(int, loaded_out);
STREAM(int, stored_out);

__kernel void added(ARGS) { for (int i = 0; i < n; i++) PUT(added_out, GET(added_in) + in[i]); }

__kernel void chosen(ARGS) {
    for (int i = 0; i < n; i++) {
        int v = in[i];
        if (i & 1) PUT(chosen_out, i);
        else PUT(chosen_out, v);
    }
}

__kernel void loaded(ARGS) {
    for (int i = 0; i < n; i++) {
        PUT(counted_out, i);
        PUT(loaded_out, in[i]);
    }
}

__kernel void stored(ARGS) {
    int sum = 0;
    for (int i = 0; i < n; i++) {
        copy[i] = i;
        sum += in[i];
    }
    PUT(stored_out, sum);
}
