// Several calls of one channel end. Each kernel turns NAME_in into NAME_out.
#include "ports.h"

PORTS(branches);
__kernel void branches(int n) {
    for (int i = 0; i < n; i++) {
        int v = GET(branches_in);
        if (v & 1) {
            PUT(branches_out, v * v);
        } else {
            if (v & 2) PUT(branches_out, -v);
            else if (v & 4) PUT(branches_out, v + i);
        }
    }
}

PORTS(uneven);
__kernel void uneven(int n) {
    for (int i = 0; i < n; i++) {
        int a = GET(uneven_in);
        PUT(uneven_out, a);
        if (a & 1) a += GET(uneven_in);
        if (a & 2) PUT(uneven_out, a * 3);
        PUT(uneven_out, a - GET(uneven_in));
    }
}

PORTS(framed);
__kernel void framed(int n) {
    PUT(framed_out, GET(framed_in));
    for (int i = 0; i < n; i++) {
        int length = GET(framed_in) & 3, sum = 0;
        PUT(framed_out, length);
        for (int j = 0; j < length; j++) {
            int v = GET(framed_in);
            sum += v;
            PUT(framed_out, v);
        }
        PUT(framed_out, sum);
    }
    PUT(framed_out, -GET(framed_in));
}

PORTS(siblings);
__kernel void siblings(int n) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < (i & 3); j++) PUT(siblings_out, GET(siblings_in) + 1000);
        for (int j = 0; j < (i & 5); j++) PUT(siblings_out, GET(siblings_in) + 2000);
    }
}

PORTS(nested);
__kernel void nested(int n) {
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int j = 0; j < (i & 3); j++)
            for (int k = 0; k <= j; k++) sum += GET(nested_in);
        PUT(nested_out, (int)sum);
    }
}

PORTS(helped);
int pair(void) { int high = GET(helped_in); return high << 8 | GET(helped_in); }
void repeat(int v, int times) { while (times--) PUT(helped_out, v); }
__kernel void helped(int n) {
    for (int i = 0; i < n; i++) {
        int v = pair();
        repeat(v, v & 3);
        if (v & 4) repeat(pair(), 1);
    }
}

PORTS(until);
__kernel void until(int n) {
    int v, sum = n;
    while ((v = GET(until_in)) & 15) PUT(until_out, sum += v);
}

PORTS(leaves);
__kernel void leaves(int n) {
    for (int i = 0; i < n; i++) {
        int a = GET(leaves_in);
        if (a % 8 == 0) break;
        if (a % 8 == 1) continue;
        int b = GET(leaves_in);
        if (b % 8 == 0) return;
        PUT(leaves_out, a + b);
    }
    PUT(leaves_out, -1);
}

PORTS(parser);
__kernel void parser(int n) {
    int left = 0;
    for (int i = 0; i < n; i++) {
        if (left == 0) {
            left = GET(parser_in) & 3;
        } else {
            PUT(parser_out, left--);
        }
    }
}

PORTS(ignored);
__kernel void ignored(int n) {
    for (int i = 0; i < n; i++) GET(ignored_in);
    #pragma unroll 3
    for (int i = 0; i < n; i++) PUT(ignored_out, GET(ignored_in));
}
