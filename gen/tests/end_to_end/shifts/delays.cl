// Every kernel takes (in, out, n), reads at most in[0..n) and writes at most out[0..n).
#ifndef N
#define N 70
#endif
#define UNROLL _Pragma("unroll")
#define KERNEL(name) __kernel void name(__global const uint *restrict in, __global uint *restrict out, int n)
#define FILL(a, length, value) UNROLL for (int k = 0; k < (length); k++) (a)[k] = (value)
#define DOWN(a, length) UNROLL for (int k = 0; k < (length) - 1; k++) (a)[k] = (a)[k + 1]
#define UP(a, length) UNROLL for (int k = (length) - 1; k > 0; k--) (a)[k] = (a)[k - 1]

KERNEL(upwards) {
    uchar line[N] = {0};
    for (int i = 0; i < n; i++) {
        UP(line, N);
        line[0] = in[i];
        out[i] = line[1] | line[3] << 8 | line[N / 2] << 16 | line[N - 1] << 24;
    }
}

KERNEL(by_three_with_feedback) {
    short line[3 * N];
    FILL(line, 3 * N, (short)(n * 5));
    for (int i = 0; i < n; i++) {
        short oldest = line[0] + 3 * line[2];
        UNROLL for (uint k = 3; k != 3 * N; k++) line[k - 3] = line[k];
        line[3 * N - 1] = in[i] + oldest;
        line[3 * N - 3] = i;
        out[i] = oldest + line[1];
    }
}

KERNEL(rows) {
    uint rows[3][N] = {{0}};
    for (int i = 0; i < n; i++) {
        UNROLL for (int r = 0; r < 2; r++) {
            DOWN(rows[r], N);
            rows[r][N - 1] = r ? in[i] : rows[1][0] + 1;
        }
        UP(rows[2], N);
        rows[2][0] = i;
        out[i] = rows[0][0] ^ rows[1][5] ^ rows[2][N - 2];
    }
}

KERNEL(columns) {
    ushort line[N][3];
    UNROLL for (int k = 0; k < N; k++)
        UNROLL for (int c = 0; c < 3; c++) line[k][c] = 7 + c;
    for (int i = 0; i < n; i++) {
        UNROLL for (int k = N - 2; k >= 0; k--)
            UNROLL for (int c = 0; c < 3; c++) line[k + 1][c] = line[k][c];
        UNROLL for (int c = 0; c < 3; c++) line[0][c] = in[i] >> 4 * c;
        out[i] = line[N - 1][0] + 3 * line[N - 1][1] + 5 * line[N / 2][2];
    }
}

typedef struct { char tag; int value; short pair[2]; } Sample;
typedef struct { uchar bytes[20]; } Packet;

KERNEL(structs) {
    Sample line[N];
    Sample blank = {1, n, {2, 3}};
    FILL(line, N, blank);
    for (int i = 0; i < n; i++) {
        DOWN(line, N);
        Sample fresh = {i, in[i], {i + 1, i + 2}};
        line[N - 1] = fresh;
        line[N / 2].value += 1;
        out[i] = line[0].tag + line[0].value + line[1].pair[1];
    }
}

KERNEL(long_structs) {
    Packet line[N] = {{{0}}};
    for (int i = 0; i + 5 <= n; i++) {
        UP(line, N);
        line[0] = *(__global const Packet *)(in + i);
        out[i] = line[N - 1].bytes[19] << 8 | line[N - 2].bytes[2];
    }
}

KERNEL(vectors_and_flags) {
    uchar3 colours[N];
    int2 points[N];
    bool valid[N];
    UNROLL for (int k = 0; k < N; k++) {
        colours[k] = (uchar3)(1, 2, 3);
        points[k] = (int2)(n, -1);
        valid[k] = n > 3;
    }
    for (int i = 0; i < n; i++) {
        UNROLL for (int k = 0; k < N - 1; k++) {
            colours[k] = colours[k + 1];
            points[k] = points[k + 1];
            valid[k] = valid[k + 1];
        }
        colours[N - 1] = (uchar3)(i, in[i], 9);
        points[N - 1] = (int2)(in[i], i);
        valid[N - 1] = in[i] & 1;
        out[i] = valid[0] ? colours[0].y + colours[0].z : points[0].x - points[2].y;
    }
}

KERNEL(conditions_and_refills) {
    uint line[N];
    FILL(line, N, 5);
    for (int i = 0; i < n; i++) {
        uint x = in[i];
        if (x % 4) {
            DOWN(line, N);
            line[N - 1] = x;
        }
        if (i == 140 || i == 143) FILL(line, N, x);
        out[i] = line[0];
    }
}

KERNEL(conditions_inside) {
    uint line[N] = {0};
    for (int i = 0; i < n; i++) {
        uint x = in[i];
        UNROLL for (int k = N - 1; k > 0; k--)
            line[k] = i == 140 ? 9 : x & 3 ? line[k - 1] : line[k];
        line[0] = x;
        out[i] = line[N - 1];
    }
}

static void push(uint *line, uint x) {
    UP(line, N);
    line[0] = x;
}

KERNEL(across_an_outer_loop) {
    uint line[N] = {0};
    for (int i = 0; i + 3 <= n; i += 3) {
        for (int j = 0; j < in[i] % 4; j++) {
            if (in[i + j] % 16 == 1) break;
            push(line, line[N - 1] + in[i + j]);
        }
        out[i] = line[N - 1];
    }
}

KERNEL(fresh_in_an_outer_loop) {
    for (int start = 0; start < n; start += 105) {
        uint line[N];
        FILL(line, N, start);
        for (int i = start; i < min(start + 105, n); i++) {
            push(line, in[i]);
            out[i] = line[N - 1] + line[2];
        }
    }
}

KERNEL(shifted_in_two_places) {
    uchar line[N + 200];
    for (int k = 0; k < N + 200; k++) line[k] = 3;
    for (int i = 0; i < n / 2; i++) {
        for (int k = 0; k < N + 199; k++) line[k] = line[k + 1];
        line[N + 199] = in[i];
    }
    for (int i = 0; i < n; i++) {
        DOWN(line, N + 200);
        line[N + 199] = i;
        out[i] = line[0];
    }
}

#define PER_ITEM(name, steps, wait)                        \
    __attribute__((reqd_work_group_size(4, 1, 1)))         \
    KERNEL(name) {                                         \
        int id = get_global_id(0);                         \
        uint line[N], sum = 0;                             \
        FILL(line, N, id);                                 \
        for (int i = 0; i < (steps); i++) {                \
            if (in[i + id] % 8) push(line, in[i] + id);    \
            wait;                                          \
            sum = 3 * sum + line[N - 1];                   \
        }                                                  \
        out[id] = sum + line[N - 1] + line[0];             \
    }

PER_ITEM(items, id % 5 * n / 9, )
__attribute__((num_simd_work_items(2))) PER_ITEM(lanes, id % 5 * n / 9, )
PER_ITEM(groups, (get_group_id(0) + 1) * n / 7, barrier(CLK_LOCAL_MEM_FENCE))
