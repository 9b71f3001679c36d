// Loops that learn where to read next from what they have just read.
#define KERNEL(name, qualifier) \
    kernel void name(global uint *qualifier x, global const uint *qualifier a, int n)

KERNEL(merge, restrict) {
    int i = 0, j = n;
    for (int k = 0; k < n; k++) x[k] = a[i] <= a[j] ? a[i++] : a[j++];
}

KERNEL(merge_in_any_buffer, ) {
    int i = 0, j = n;
    for (int k = 0; k < n; k++) x[k] = a[i] <= a[j] ? a[i++] : a[j++];
}

KERNEL(states, restrict) {
    uint state = 0;
    for (int i = 0; i < n; i++) x[i] = state = a[(state ^ a[n + i]) & 63];
}

KERNEL(bit_stream, restrict) {
    ulong held = 0;
    int bits = 0, next = 0;
    for (int i = 0; i < n; i++) {
        if (bits < 8) {
            held |= (ulong)a[next++] << bits;
            bits += 32;
        }
        int length = (held & 3) + 3;
        x[i] = held & 255;
        held >>= length;
        bits -= length;
    }
}

// The inner loop reads what its earlier runs have written.
KERNEL(insertion_sort, restrict) {
    for (int i = 0; i * i < 4 * n; i++) {
        uint item = a[i];
        int j = i - 1;
        for (; j >= 0 && x[j] > item; j--) x[j + 1] = x[j];
        x[j + 1] = item;
    }
}
