// Each kernel has dependences between an inner loop and the code around it.
#define ARGS global uint *restrict x, global const uint *restrict c, int n

// The store after the inner loop feeds it.
kernel void substitute(ARGS) {
    for (int i = 0; i < n; i++) {
        uint sum = x[i];
        for (int k = 0; k < i; k++) sum -= c[i * n + k] * x[k];
        x[i] = sum;
    }
}

// The same, at addresses that only the data tells.
kernel void relax(ARGS) {
    for (int i = 0; i < n * n / 8; i++) {
        uint sum = 1;
        for (int k = 0; k < 8; k++) sum += x[c[8 * i + k]];
        x[i] = sum;
    }
}

// The inner loop's store feeds the load before it.
kernel void spread(ARGS) {
    for (int i = 0; i < n * n / 8; i++) {
        uint mine = x[i];
        for (int k = 0; k < (c[i] & 1) + 8; k++) x[c[7 * i + k]] = mine + k;
    }
}

// A carried value starts from the load, and the code after the loop uses both.
kernel void both_ends(ARGS) {
    for (int i = 0; i < n * n / 16; i++) {
        uint start = x[c[i]], mixed = start, to = c[n * n - 1 - i];
        for (int k = 0; k < 16; k++) {
            mixed = (mixed << 1) ^ c[16 * i + k];
            x[c[16 * i + k]] = mixed;
        }
        if (mixed & 1) x[to] = start + c[i + 2];
    }
}
