// test_report_advice.py applies each kernel's advice through the macros here, or by an option.

#ifndef RESTRICT
#define RESTRICT
#endif
#ifndef ATTRIBUTES
#define ATTRIBUTES
#endif
#define ARGUMENTS global int *RESTRICT out, global const int *RESTRICT a, global const int *RESTRICT b, int n
#define EACH(i, count) for (int i = 0; i < (count); i++)

kernel void chased(ARGUMENTS) {
    int w = 0;
    EACH(i, n) out[w += a[w] & 1] = i;
}

kernel void compacted(ARGUMENTS) {
    int w = n;
#ifdef IVDEP
    #pragma ivdep
#endif
    EACH(i, n) out[w += out[out[i] >> 17] >> 23] = i;
}

kernel void summed(ARGUMENTS) {
    float sum = 0;
    EACH(i, n) sum += a[i] & 3;
    *out = sum;
}

kernel void looked_up(ARGUMENTS) {
    int id = get_global_id(0), k = a[id];
    out[id] = b[k & 16383] + b[k >> 10 & 16383];
}

kernel void wide(global int8 *restrict out, global const int8 *restrict a, global int *b, int n) {
    out[get_global_id(0)] = a[get_global_id(0)] + 1;
}

ATTRIBUTES kernel void narrow(ARGUMENTS) {
    out[get_global_id(0)] = a[get_global_id(0)] + 1;
}

ATTRIBUTES kernel void uneven(ARGUMENTS) {
    int s = 0, count = 1 + (a[get_global_id(0)] & 15);
    EACH(i, count) s ^= s + i + 7;
    out[get_global_id(0)] = s;
}

__attribute__((reqd_work_group_size(512, 1, 1)))
kernel void held(ARGUMENTS) {
    local int words[512];
    int x = get_local_id(0), kept = b[get_global_id(0)];
    words[x] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = words[511 - x] + kept;
}

kernel void tabled(ARGUMENTS) {
    int table[2048], s = a[get_global_id(0)];
    EACH(i, 2048) table[i] = s ^ i;
    EACH(i, 8) s += table[s & 2047];
    out[get_global_id(0)] = s;
}
