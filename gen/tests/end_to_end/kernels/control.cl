// Control flow, IDs and program order.
#define ARGS __global uint *out, __global const uint *in, int n

kernel void cases(ARGS) {
    uint i = get_global_id(0), x = in[i];
    switch (x % 8) {
    case 0: x += 3;
    case 1: case 6: x ^= 0xF0; break;
    case 2: return;
    case 7: for (int k = 0; k < n; k++) x = 2 * x + 1; break;
    default: x = ~x;
    }
    out[i] = x;
}

kernel void irreducible(ARGS) {
    uint i = get_global_id(0), x = in[i], turns = x >> 29;
    if (x & 1) goto second;
first:
    x += 77;
    if (x & 64) goto done;
second:
    x ^= x >> 3;
    if (turns--) goto first;
    x = -x;
done:
    out[i] = x + turns;
}

kernel void nest(ARGS) {
    uint i = get_global_id(0), x = in[i], sum = 0;
    for (uint a = 0; a < (x & 3); a++) {
        uint b = 0;
        while (b < (x >> 2 & 7)) {
            if ((++b + a) % 4 == 1) continue;
            if (sum & 32) break;
            if (sum == 17) return;
            if (sum == 11) goto leave;
            sum += b + 2 * a;
        }
        sum += b;
    }
    sum |= 0x100;
leave:
    out[i] = sum;
}

kernel void ids(ARGS) {
    uint place = 0, seen = get_work_dim();
    #pragma unroll
    for (int d = 2; d >= 0; d--)
        place = place * 16 + get_global_id(d) - get_global_offset(d);
    for (int d = 0; d < 4; d++)
        seen = seen * 33 + (get_global_id(d) ^ get_local_id(d) << 5 ^ get_group_id(d) << 10 ^
            get_global_size(d) << 15 ^ get_local_size(d) << 20 ^ get_num_groups(d) << 25);
    out[place] = seen;
}

void order(uint *low, uint *high) {
    if (*low > *high) { uint kept = *low; *low = *high; *high = kept; }
}

uint common_divisor(uint a, uint b) {
    for (;;) {
        order(&a, &b);
        if (!a) return b;
        b -= a;
    }
}

kernel void helpers(ARGS) {
    uint i = get_global_id(0), x = in[i];
    out[i] = common_divisor(x & 31, x >> 27) + 100 * common_divisor(i, n);
}

kernel void unrolled_in_part(ARGS) {
    uint i = get_global_id(0), x = in[i], trips = x & 7;
    #pragma unroll 3
    for (uint k = 0; k < trips; k++) x = x * 3 + k;
    out[i] = x;
}

// Launched with one buffer for both pointers.
kernel void aliased(__global uint *out, __global uint *same, int n) {
    uint base = 4 * get_global_id(0), x = same[base];
    for (int k = 0; k < n; k++) {
        out[base + (x & 3)] = x + k;
        x = same[base + (x >> 2 & 3)] * 5 + 1;
    }
    ((__global uchar *)same)[4 * base + (x & 15)] = 0;
}
