kernel void ports(global int *restrict out) {
    int words[16] __attribute__((max_replicates(1), numbanks(1)));
    int i = get_global_id(0);
    words[i & 15] = i;
    out[i] = words[i & 15] + (words[(i * 3) & 15] & 0xff00) + (words[(i * 5) & 15] & 0xff);
}

kernel void tally(global int *a, global int *b) {
    atomic_add(a + (get_global_id(0) & 3), 1);
    atomic_add(b + (get_global_id(0) & 3), 2);
}

kernel void collide(global const int *restrict at, global int *restrict a, int n) {
    for (int i = 0; i < n; i++)
        a[at[i]] = a[at[i] ^ 1] + 1;
}

kernel void nest(global int *restrict out, int rows, int n) {
    for (int row = 0; row < rows; row++) {
        int x = row;
        for (int i = 0; i < n; i++) x ^= x + i;
        out[row] = x;
    }
}

kernel void update(global const int *restrict at, global float *restrict a, int n) {
    for (int i = 0; i < n; i++) a[at[i]] += 1;
}

kernel void twice(global int *restrict a, global int *restrict b, int n) {
    for (int i = 0; i < n; i++) b[i] = a[i] + 1;
    for (int i = 0; i < n; i++) a[i] = b[n - 1 - i];
}
