// Dependences at every short distance, in an array whose loads take as long as its shape says.
// WORDS sets the size, and SHAPE the attributes. test_loops_on_chip.py has the twins in Python.

#define EACH(i, count) for (int i = 0; i < (count); i++)
#define USED 48
// The words in use lie on both sides of the last multiple of 512, where a RAM is cut.
#define A(k) a[(WORDS > 512 ? (WORDS - 1) / 512 * 512 - USED / 2 : 0) + (k)]

#define LOOP(name, ...)                                                            \
    kernel void name(global uint *restrict out, global const int *restrict p, int n) { \
        uint a[WORDS] __attribute__((SHAPE));                                      \
        EACH(k, USED) A(k) = k;                                                    \
        EACH(i, n) { __VA_ARGS__ }                                                 \
        EACH(k, USED) out[k] = A(k);                                               \
    }

LOOP(count, A(p[i]) += i;)
LOOP(sometimes, uint v = A(p[i] & 7); if (v & 2) A(p[i] >> 1) = v + 1;)
LOOP(known, A(i + DISTANCE) = A(i) + i;)
