// test_loops_speed.py times these. Each kernel's busiest loop is marked with its name.

#define EACH(i, count) for (int i = 0; i < (count); i++)

#ifndef TABLES
kernel void twice(global const int *in, global int *out, int n) {
    EACH(i, n) out[i] = in[i] * 2;  // twice
}

kernel void bump(global const int *in, global int *out, int n) {
    EACH(i, n) out[i] += 1;  // bump
}

kernel void prefix(global const int *in, global int *out, int n) {
    EACH(i, n) out[i + 1] += out[i];  // prefix
}

kernel void length(global const int *in, global int *out, int n) {
    int i = 0;
    while (in[i]) i++;  // length
    *out = i;
}

kernel void ragged(global const int *in, global int *out, int n) {
    EACH(i, n) {
        int s = 0, count = in[i] & 7;
        EACH(j, count) s ^= s + j + i;  // ragged
        out[i] = s;
    }
}

kernel void total(global const int *in, global int *out, int n) {
    int s = n;
    EACH(i, n) {
        int count = in[i] & 7;
        EACH(j, count) s += i ^ j;  // total
    }
    *out = s;
}

kernel void rows(global const int *restrict in, global int *restrict out, int n) {
    EACH(i, n) {
        float s = 0;
        EACH(j, 8) s += as_float(in[8 * i + j] | 0x4B000000);  // rows
        out[i] = as_int(s);
    }
}

kernel void chase(global const int *in, global int *out, int n) {
    int x = 0;
    EACH(i, n) x = in[x];  // chase
    *out = x;
}

kernel void asked(global const int *in, global int *out, int n) {
#pragma ii 3
    EACH(i, n) out[i] = i;  // asked
}

kernel void four_at_once(global const int *in, global int *out, int n) {
#pragma max_concurrency 4
    EACH(i, n) out[i] += 1;  // four_at_once
}

kernel void one_at_once(global const int *in, global int *out, int n) {
#pragma disable_loop_pipelining
    EACH(i, n) out[i] += 1;  // one_at_once
}

#else
#define IN_GLOBAL(name, T)                                                        \
    kernel void name(global const int *restrict in, global T *restrict out, int n) { \
        EACH(i, n) out[in[i]] += 1;                                               \
    }

#define ON_CHIP(name, space, T)                                        \
    kernel void name(global const int *in, global T *out, int n) {     \
        space T table[256];                                            \
        EACH(i, 256) table[i] = 0;                                     \
        EACH(i, n) table[in[i]] += 1;                                  \
        EACH(i, 256) out[i] = table[i];                                \
    }

IN_GLOBAL(global_int, int)
IN_GLOBAL(global_float, float)
ON_CHIP(local_int, local, int)
ON_CHIP(local_float, local, float)
ON_CHIP(private_int, private, int)
ON_CHIP(private_float, private, float)
#endif
