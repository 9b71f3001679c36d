// test_caches_aliases.py passes these overlapping parts of one buffer. An item uses 64 words.

#define EACH(i, count) for (int i = 0; i < (count); i++)
#define ARGUMENTS global uint *a, global uint *b, global uint *c, int n
#define OWN int own = 128 * get_global_id(0); a += own, b += own, c += own

#if GROUP == 0
kernel void total(ARGUMENTS) { EACH(i, n) a[5] += b[i] * 3; }
kernel void count(ARGUMENTS) { EACH(i, n) a[b[i] & 15] += c[i]; }
kernel void look_up(ARGUMENTS) { EACH(i, n) a[i] = c[b[i] & 31] + i; }
kernel void scaled(ARGUMENTS) { EACH(i, n) a[i] = b[i] + c[7]; }
kernel void gathered(ARGUMENTS) {
    OWN;
    EACH(i, n) if (b[i] & 3) a[2] += c[b[i] & 31] + 1;
}
#elif GROUP == 1
kernel void two_totals(ARGUMENTS) { EACH(i, n) { a[3] += c[i]; if (c[i] & 1) b[3] ^= a[3] + i; } }
kernel void overwritten(ARGUMENTS) { EACH(i, n) { b[i] = a[9] + 1; if (i & 2) a[9] += 5; } }
kernel void bytes(ARGUMENTS) {
    EACH(i, n) { a[1] += ((global uchar *)b)[i]; ((global ushort *)c)[i] = a[1] >> 3; }
}
kernel void narrow_total(ARGUMENTS) { EACH(i, n) ((global uchar *)a)[21] += b[i] >> 7; }
kernel void nested(ARGUMENTS) { EACH(i, n & 7) EACH(j, n) a[4] += b[j] ^ c[i]; }
kernel void rows(ARGUMENTS) { EACH(i, n & 7) EACH(j, 5 + (n & 1)) a[i] += b[6 * i + j] * c[j]; }
kernel void early_exit(ARGUMENTS) { EACH(i, n) { if ((a[6] += b[i]) % 11 == 0) break; } }
#elif GROUP == 2
kernel void scatter(ARGUMENTS) { EACH(i, n) a[b[i] & 31] = c[i] + i; }
kernel void falling(ARGUMENTS) { for (int i = n; i > 0; i--) a[b[i] & 63] -= i; }
kernel void sometimes(ARGUMENTS) { EACH(i, n) { uint v = a[b[i] & 7]; if (v & 5) a[b[i] & 7] = v + i; } }
kernel void summed(ARGUMENTS) {
    uint s = 0;
    EACH(i, n) { s += a[b[i] & 15] += s; if (s % 23 == 0) break; }
    c[0] = s;
}
kernel void cleared(ARGUMENTS) {
    EACH(round, 3) { EACH(i, n) a[b[i] & 7] += i; EACH(i, 4) c[2 * i] = round; }
}
kernel void columns(ARGUMENTS) { EACH(i, n & 7) EACH(j, 3 + (n & 3)) a[j] += i + 1; }
#elif GROUP == 3
__attribute__((reqd_work_group_size(4, 1, 1), num_simd_work_items(2)))
kernel void lanes(ARGUMENTS) {
    OWN;
    EACH(i, (n + own / 128) & 15) a[2] += c[b[i] & 31];
}
kernel void exchanged(ARGUMENTS) {
    int id = get_local_id(0), own = 512 * get_group_id(0);
    uint s = id;
    EACH(i, n & 7) {
        s += c[own + (s & 7)];
        barrier(CLK_GLOBAL_MEM_FENCE);
        a[own + id] = s;
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
kernel void written_first(ARGUMENTS) {
    OWN;
    EACH(i, n & 7) { a[i] = i + 100; a[20 + i] = c[b[i] & 7]; }
}
#endif
