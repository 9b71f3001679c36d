// Nests as textbooks write them.
#define KERNEL(name, type) \
    kernel void name(global type *restrict x, global const type *restrict a, int n)
#define FOR(i, from, to) for (int i = from; i < to; i++)

// The sum passes through three levels, and the pixels outside them are independent.
KERNEL(convolution, float) {
    int side = n / 8;
    FOR(pixel, 0, 8 * n) {
        float sum = 0;
        FOR(plane, 0, side)
            FOR(row, 0, side)
                FOR(column, 0, side) sum += a[plane * side + row] * a[pixel + row * n + column];
        x[pixel] = sum;
    }
}

// The innermost loop updates one word on the chip.
KERNEL(tile, float) {
    float tile[64];
    FOR(i, 0, 64) tile[i] = 0;
    FOR(step, 0, 4)
        FOR(i, 0, 64)
            FOR(k, 0, n) tile[i] += a[step * n + k] * a[i + k];
    FOR(i, 0, 64) x[i] = tile[i];
}

// Only the launch knows how soon a word comes round again.
KERNEL(filters, float) {
    float state[64];
    FOR(c, 0, n) state[c] = 0;
    FOR(t, 0, 64)
        FOR(c, 0, n) x[t * n + c] = state[c] = 0.75f * state[c] + a[t * n + c];
}

// Each pixel hands its error to four neighbours, in two rows.
KERNEL(dither, int) {
    FOR(row, 0, 4)
        FOR(i, row * n + 1, row * n + n - 1) {
            int error = x[i] & 63;
            x[i] -= error;
            x[i + 1] += error / 2;
            x[i + n - 1] += error / 8;
            x[i + n] += error / 4;
            x[i + n + 1] += error / 8;
        }
}

KERNEL(bubble, int) {
    FOR(pass, 0, 4)
        FOR(i, 0, n - 1 - pass)
            if (x[i] > x[i + 1]) {
                int larger = x[i];
                x[i] = x[i + 1];
                x[i + 1] = larger;
            }
}

// Several comparisons lie between a row's old value and its new one.
KERNEL(alignment, int) {
    int above[256];
    FOR(j, 0, n) above[j] = 0;
    FOR(i, 0, 32) {
        int diagonal = 0, score = 0;
        FOR(j, 0, n) {
            int matched = diagonal + (a[i] % 4 == a[j + 32] % 4 ? 2 : -1);
            diagonal = above[j];
            above[j] = score = max(max(max(matched, 0), diagonal - 1), score - 1);
        }
        x[i] = score;
    }
}
