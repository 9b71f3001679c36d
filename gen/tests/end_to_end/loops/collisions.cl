// Loops whose reads and writes collide. test_loops_collisions.py has each one's twin in Python.
// `a` has WORDS words in the memory that SPACE names; `b` is global, and may be `a`'s buffer.
// GROUP picks a few kernels, so that a build stays small.

#define WORDS 64
#define ARGUMENTS global uint *g, global uint *b, global const int *restrict p, int n, int m

#ifdef SPACE
#define LOOPS(name, ...)                              \
    kernel void name(ARGUMENTS) {                     \
        SPACE uint a[WORDS];                          \
        for (int k = 0; k < WORDS; k++) a[k] = k * m + (k >> 2); \
        __VA_ARGS__                                   \
        for (int k = 0; k < WORDS; k++) g[k] = a[k];  \
    }
#else
#define SPACE global
#define LOOPS(name, ...)     \
    kernel void name(ARGUMENTS) { \
        global uint *a = g;  \
        __VA_ARGS__          \
    }
#endif

#define EACH(i, count) for (int i = 0; i < (count); i++)

#if GROUP == 0
LOOPS(compact, int w = 0; EACH(i, n) if (a[i] & 1) a[w++] = a[i] + i;)
LOOPS(swap, EACH(i, n) { uint t = a[p[i]]; a[p[i]] = a[i]; a[i] = t + 1; })
LOOPS(count, EACH(i, n) a[p[i]] += i;)
LOOPS(ahead, EACH(i, n) a[i + m] = a[i] + 1;)
LOOPS(chase, EACH(i, n) a[a[i] & 7] += i;)
LOOPS(scatter, EACH(i, n) { a[p[i]] = i; if (i & 1) a[i + m] = ~i; })
LOOPS(nest, EACH(i, n) EACH(j, m) a[p[i * m + j]] = i;)
LOOPS(multiply, EACH(i, n) if (p[i] != 1) a[i + 3] = a[i] * a[i] + 1;)
LOOPS(rows, EACH(y, 3) EACH(x, n >> 1) b[y * m + x] = a[(y + 1) * m + x] + y;)
LOOPS(columns, EACH(c, n & 7) EACH(r, 4) { uint s = r; EACH(k, r) s += a[k * m + c]; a[r * m + c] -= s; })
#elif GROUP == 1
LOOPS(behind, EACH(i, n) a[i] = a[i + m] + 1;)
LOOPS(falling, for (int i = n - 1; i >= 0; i--) a[i] += a[i + m];)
LOOPS(bytes_and_words, EACH(i, n) { ((SPACE uchar *)a)[p[i] + m] += i; a[i >> 2] += 0x01010101; })
LOOPS(halves, EACH(i, n) ((SPACE ushort *)a)[i + m] = a[i >> 1] >> 8;)
LOOPS(two_buffers, EACH(i, n) b[i + m] = a[i] + b[p[i]];)
LOOPS(sometimes, EACH(i, n) { uint v = a[p[i]]; if (v & 2) a[i] = v + 1; else a[p[i + 1]] = v + 2; })
LOOPS(prefix, EACH(i, n) a[i + 1] += a[i];)
LOOPS(scale, EACH(i, n) a[p[i]] = a[p[i]] * (i | 1) + 1;)
#elif GROUP == 2
LOOPS(ragged, EACH(i, n) EACH(j, p[i] & 3) a[p[i + j]] += a[j] + i;)
LOOPS(siblings, EACH(i, n) { EACH(j, p[i] & 1) a[j + m] += i; EACH(j, m & 3) a[j] ^= a[j + 1]; })
LOOPS(threaded, uint s = m; EACH(i, n) { EACH(j, p[i] & 3) s += a[i + j]; a[p[i]] = s; })
LOOPS(insertion, EACH(i, n) { uint v = a[i] ^ p[i]; int j = i; for (; j && a[j - 1] > v; j--) a[j] = a[j - 1]; a[j] = v; })
LOOPS(leave, EACH(i, n) { if ((a[i] & 15) == 7) break; a[i + m] += p[i]; })
LOOPS(totals, EACH(i, n) EACH(j, m) a[p[i]] += p[j] ^ i;)
LOOPS(triple, EACH(i, n & 7) EACH(j, p[i] & 3) EACH(k, m & 3) a[i + j + k] += i + 1;)
LOOPS(queue, int tail = 1; for (int head = 0; head < tail && tail < n; head++) a[tail += a[head] & 1] = a[head] >> 1;)
LOOPS(reduce, EACH(k, m & 3) for (int i = k + 1; i < 4; i++) EACH(j, 5) a[i * m + j] -= a[k * m + j] + j;)
#elif GROUP == 3
#define DISTANCE(d)                                        \
    LOOPS(up##d, EACH(i, n) a[i + d] = a[i] + a[i + d];)   \
    LOOPS(down##d, EACH(i, n) a[i] = a[i + d] + 1;)
DISTANCE(1) DISTANCE(2) DISTANCE(3) DISTANCE(4) DISTANCE(5) DISTANCE(6) DISTANCE(7) DISTANCE(8)
#endif
