// Each kernel needs fewer operators than it names.

#define ARGUMENTS global const int *restrict in, global int *restrict out, int n

kernel void column(ARGUMENTS) {
    int me = get_global_id(0), sum = 0;
    for (int k = 0; k < n; k++) sum += in[k * n + me];
    out[me] = sum;
}

kernel void nest(ARGUMENTS) {
    for (int i = n - 1; i >= 0; i -= 2)
        for (int j = i; j < n; j += n / 4)
            out[(i + j) * n + j] += in[(3 * j - i) * n] ^ (j + 1) * (n << 27);
}

kernel void stencil(ARGUMENTS) {
    int i = get_global_id(0) + 1;
    out[i] = in[(i - 1) * n] + in[i * n] + in[(i + 1) * n] + in[((i + 1) * n + 1) * n] -
             in[((i - 1) * n + 2) * n];
}

// The counter wraps long before the product does.
kernel void short_counter(ARGUMENTS) {
    int sum = 0;
    for (uchar k = 250; k != n; k++) sum += k * n;
    out[get_global_id(0)] = sum;
}

kernel void repeated_division(ARGUMENTS) {
    int me = get_global_id(0), x = in[me];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) out[(me * n + i) * n + j] = j + x / n + in[i] / x;
}

kernel void three_ways(ARGUMENTS) {
    int me = get_global_id(0), x = in[me], y = in[me + 64], z = in[me + 128], r;
    if (x & 1) r = x / y + y * z;
    else if (y & 2) r = (z * x) / (x + 3);
    else r = y / z;
    out[me] = r;
}

kernel void two_stores(ARGUMENTS) {
    int me = get_global_id(0), x = in[me], y = in[me + 64];
    if (x < y) out[2 * me] = y / x;
    else out[64 + me] = x / y;
}

// The first quotient counts on both sides, and the second decides between them.
kernel void not_exclusive(ARGUMENTS) {
    int me = get_global_id(0), x = in[me], y = in[me + 64], z = in[me + 128];
    int q = x / y;
    out[me] = z / x & 1 ? q : q + y / z;
}

// One operator would make the recurrence wait for both sides.
kernel void on_a_recurrence(ARGUMENTS) {
    int kept = 1000;
    for (int i = 0; i < n; i++) kept = in[i] & 1 ? kept / in[i] + 1000 : in[i + 9] / n;
    *out = kept;
}

// Dividends of a few bits, by divisors of every size and sign, and by zero.
kernel void short_dividends(ARGUMENTS) {
    int me = get_global_id(0), x = in[me] * 0x1E3779B1, y = in[me + 256] * 0x1E3779B1 >> me % 32;
    char small = me % 8 ? x : -128;
    uint part = x >> 9 & 0x1FF;
    out[4 * me] = small / y, out[4 * me + 1] = small % y;
    out[4 * me + 2] = part / (y + 1u), out[4 * me + 3] = part % (y + 1u);
}
