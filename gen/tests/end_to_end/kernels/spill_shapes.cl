// Other ways to use a private array, each compared with the model.
typedef struct __attribute__((packed)) { char tag; int value; } Entry;

__kernel void copied(__global const uint *in, __global uint *out) {
    uint seed = in[get_global_id(0)];
    int primes[20] = {2, 3, 5, 7, 11, 13};
    Entry entries[3];
    for (int i = 0; i < 3; i++)
        entries[i] = (Entry){seed >> i, seed * i};
    primes[seed % 20] += entries[seed % 3].value;
    out[get_global_id(0)] = primes[seed % 20] + primes[seed % 7] + entries[seed / 4 % 3].tag;
}

__attribute__((reqd_work_group_size(4, 1, 1)))
__kernel void rounds(__global const uint *in, __global uint *out) {
    __local uint shared[4];
    uint history[4], me = get_local_id(0), value = in[get_global_id(0)];
    for (int round = 0; round < 4; round++) {
        shared[me] = history[round] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        value = shared[3 - me] * 3 + history[value % (round + 1)];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = value + history[value % 4];
}

// A word at a fixed address is read in a loop that may change it, and rows reuse the array.
__kernel void fixed(__global const uint *restrict in, __global uint *restrict out) {
    for (int row = 0; row < 16; row++) {
        uint table[4] = {row, 1, 2, 3}, sum = 0;
        for (int i = 0; i < 8; i++) {
            sum = sum * 5 + table[2];
            table[in[row * 8 + i] % 4] = sum;
        }
        out[row] = sum + table[1];
    }
}
