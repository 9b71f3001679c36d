// Every kernel takes (in, out, n), reads at most in[0..n) and writes at most out[0..n].
#define UNROLL _Pragma("unroll")
#define KERNEL(name) __kernel void name(__global const float *restrict in, __global float *restrict out, int n)
#ifndef K
#define K 12
#endif

KERNEL(idiom) {
    float shift[K + 1];
    UNROLL for (int k = 0; k <= K; k++) shift[k] = 0;
    for (int i = 0; i < n; i++) {
        shift[K] = shift[0] + in[i];
        UNROLL for (int k = 0; k < K; k++) shift[k] = shift[k + 1];
    }
    float sum = 0;
    UNROLL for (int k = 0; k < K; k++) sum += shift[k];
    *out = sum;
}

KERNEL(cycle_with_first_values) {
    for (int start = 0, length = 1; start + length <= n; start += length++) {
        float a = start, b = 2, c = in[start], d = 2, e = 2;
        for (int i = start; i < start + length; i++) {
            float fresh = in[i] - a;
            a = b, b = c, c = d, d = e, e = fresh;
            out[i] = b;
        }
        out[start] = a + 2 * e;
    }
}

KERNEL(unrolled) {
    float sum = 3;
    for (int i = 0; i + 8 <= n; i += 8)
        UNROLL for (int k = 0; k < 8; k++) sum += in[i + k];
    *out = sum;
}

KERNEL(conditional) {
    float sum = n;
    for (int i = 0; i < n; i++) {
        if (in[i] == 8 && i > 40) break;
        if (in[i] > 0) sum -= in[i];
    }
    *out = sum;
}

KERNEL(product) {
    float product = 3;
    for (int i = 0; i < n; i++) product *= in[i] > 0 ? 2.0f : -0.5f;
    *out = product;
}

KERNEL(vector) {
    float2 sum = (float2)(1, n);
    for (int i = 0; i + 2 <= n; i += 2) sum += (float2)(in[i], in[i + 1]);
    out[0] = sum.x - 2 * sum.y;
}

KERNEL(nest) {
    float sum = 1;
    for (int i = 0; i + 16 <= n; i += 16) {
        float before = sum;
        for (int j = 0; j < in[i] + 6; j++) sum += in[i + j];
        if (in[i + 1] > 4) sum = before;
        sum += 100;
    }
    *out = sum;
}

KERNEL(running_totals) {
    float sum = 0;
    for (int i = 0; i + 16 <= n; i += 16) {
        for (int j = 0; j < in[i] + 6; j++) sum += in[i + j];
        out[i] = sum;
    }
}

KERNEL(undone_later) {
    float sum = 0;
    for (int i = 0; i + 16 <= n; i += 16) {
        float before = sum;
        int positive = 0;
        for (int j = 0; j < 16; j++) sum += in[i + j], positive += in[i + j] > 0;
        if (positive > 7) sum = before;
    }
    *out = sum;
}

KERNEL(row_sums) {
    for (int i = 0; i + 16 <= n; i += 16) {
        float sum = 0;
        for (int j = 0; j < 16; j++) sum += in[i + j];
        out[i] = sum;
    }
}

// These must keep their plain accumulators.
KERNEL(prefix) {
    float sum = 0;
    for (int i = 0; i < n; i++) out[i] = sum += in[i];
}

KERNEL(reset) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum = in[i] == 8 ? 0 : sum + in[i];
    *out = sum;
}

KERNEL(horner) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum = sum * (i & 1 ? -1.0f : 1.0f) + in[i];
    *out = sum;
}
