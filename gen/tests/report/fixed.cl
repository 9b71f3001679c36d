// Loops that wait for nothing of varying latency. test_report_ii.py times each one's only loop.

#define KERNEL(name, type, body)                          \
    kernel void name(global type *restrict out, int n) {  \
        type s = out[0], t = out[1];                      \
        for (int i = 0; i < n; i++) { body; }             \
        out[2] = s + t;                                   \
    }

KERNEL(added, uint, s += i ^ t)
KERNEL(multiplied, uint, s = s * t + i)
KERNEL(mixed, uint, s = (s << (s & 7)) + (s >> (t & 7)) + (s < t ? i : t) + (s ^ i); t += s)
KERNEL(divided, uint, s = (s + i) / (t | 1) + 12345)
KERNEL(summed, float, s += t)
KERNEL(decayed, float, s = s * t + 1)
KERNEL(swapped, float, float u = s + 1; s = t; t = u)

kernel void chased(global uint *restrict out, int n) {
    uint links[4] = {out[0] & 3, out[1] & 3, 1, 2}, s = 0;
    for (int i = 0; i < n; i++) s = links[(s + i) & 3];
    out[2] = s;
}
