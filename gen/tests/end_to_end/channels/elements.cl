// Element types, depths, arrays and the non-blocking forms.
#include "ports.h"
#pragma OPENCL EXTENSION cl_altera_channels : enable

typedef struct { char tag; long wide; short parts[3]; } Padded;

STREAM(char, bytes_in);
STREAM(Padded, records_out);
STREAM(int4, vectors_out);
channel char narrow __attribute__((depth(0)));
channel long wide;
channel int3 triples;
channel Padded records __attribute__((depth(3)));

__kernel void spread(int n) {
    for (int i = 0; i < n; i++) {
        char c = read_channel_altera(bytes_in);
        Padded p = {c, (long)c << 33, {c + 1, c + 2, c + 3}};
        write_channel_altera(narrow, c);
        write_channel_altera(wide, c);
        PUT(triples, (int3)(c, i, -c));
        PUT(records, p);
    }
}

__kernel void join(int n) {
    for (int i = 0; i < n; i++) {
        char c = read_channel_altera(narrow);
        long w = GET(wide);
        int3 t = GET(triples);
        Padded p = GET(records);
        p.wide += w;
        p.parts[1] -= c;
        PUT(records_out, p);
        PUT(vectors_out, (int4)(t.z, t.y, t.x, w >> 40));
    }
}

channel int deep __attribute__((depth(1000)));
STREAM(int, deep_out);
__kernel void fill(int first, int n) { for (int i = 0; i < n; i++) PUT(deep, first + i); }
__kernel void empty(int n) { for (int i = 0; i < n; i++) PUT(deep_out, GET(deep)); }

channel int lanes[3] __attribute__((depth(64)));
PORTS(deal);
__kernel void deal(int n) {
    for (int i = 0; i < n; i++) {
        int v = GET(deal_in);
        PUT(lanes[v >> 8], v);
    }
}
__kernel void collect(int lane, int n) { while (n--) PUT(deal_out, GET(lanes[lane])); }

channel int small __attribute__((depth(4)));
STREAM(int, offered_out);
STREAM(int2, taken_out);
__kernel void offer(int n) {
    for (int i = 0; i < n; i++) PUT(offered_out, write_channel_nb_altera(small, 100 + i));
}
__kernel void take(int n) {
    for (int i = 0; i < n; i++) {
        bool ok;
        int v = read_channel_nb_altera(small, &ok);
        PUT(taken_out, (int2)(ok, v));
    }
}

channel int polled[2];
PORTS(poll);
__kernel void insist(int n) {
    for (int i = 0; i < n; i++) {
        int v = GET(poll_in);
        while (!write_channel_nb_intel(polled[v & 1], v)) {}
    }
}
__kernel void poll(int n) {
    for (int got = 0, side = 0; got < n; side ^= 1) {
        bool ok;
        int v = read_channel_nb_intel(polled[side], &ok);
        if (ok) {
            PUT(poll_out, v);
            got++;
        }
    }
}

channel int own __attribute__((depth(8)));
PORTS(queue);
__kernel void queue(int n) {
    for (int i = 0; i < n; i++) {
        int v = GET(queue_in);
        bool ok = true;
        if (v) write_channel_nb_intel(own, v);
        else v = read_channel_nb_intel(own, &ok);
        PUT(queue_out, ok ? v : -1);
    }
}
