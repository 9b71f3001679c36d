// test_caches_rates.py times these. No pointer is restrict.

#define EACH(i, count) for (int i = 0; i < (count); i++)
#define ARGUMENTS global int *out, global const int *index, global const int *table, int n

kernel void total(ARGUMENTS) { EACH(i, n) out[5] += index[i]; }
kernel void count(ARGUMENTS) { EACH(i, n) out[index[i]] += 1; }
kernel void look_up(ARGUMENTS) { EACH(i, n) out[i] = table[index[i]]; }
kernel void rows(ARGUMENTS) {
    #pragma ivdep
    EACH(y, n / 512) EACH(x, 512 + (n & 1)) out[512 * y + x] = x ^ y;
}
