// Block copies, copies by a whole group, and pointers that only the run can follow.
#define ARGS __global uint *out, __global const uint *in, int n

kernel void any_length(ARGS) {
    uint i = get_global_id(0), length = in[i] % 24;
    __global uchar *row = (__global uchar *)(out + 16 * i);
    __builtin_memcpy(row, (__global const uchar *)in + i, length);
    __builtin_memset(row + 24, n, length);
    __builtin_memcpy(out + 16 * i + 12, in + i, 4 * (length % 5));
}

kernel void overlapping(ARGS) {
    uint i = get_global_id(0), words[32];
    __builtin_memcpy(words, in + i, sizeof words);
    __builtin_memmove(words + i % 5, words + 2, 4 * (i % 27));
    __builtin_memmove(words + 1, words, 12);
    __builtin_memcpy(out + 32 * i, words, sizeof words);
    __builtin_memmove(out + 32 * i + 2 * (i & 1), out + 32 * i + 1, 4 * 30);
}

// It asks for no ID, and is still a kernel of groups.
kernel void staged(ARGS) {
    __local uint tile[64];
    prefetch(in, n);
    event_t event = async_work_group_strided_copy(tile, in, n, 3, 0);
    wait_group_events(1, &event);
    event = async_work_group_strided_copy(out + 1, tile, n, 2, 0);
    wait_group_events(1, &event);
}

__attribute__((reqd_work_group_size(4, 2, 1), num_simd_work_items(2)))
kernel void tiles(__global ushort3 *out, __global const ushort3 *in, int n) {
    __local ushort3 tile[13];
    for (int turn = 0; turn < n; turn++) {
        size_t first = 13 * (n * get_group_id(0) + turn);
        event_t events[2] = {
            async_work_group_copy(tile, in + first, 3, 0),
            async_work_group_copy(tile + 3, in + first + 3, 10, 0),
        };
        wait_group_events(2, events);
        async_work_group_copy(out + first, tile + 1, 12, events[0]);
        wait_group_events(1, events);
    }
}

typedef struct Node { uint value; __constant struct Node *next; } Node;
__constant Node ring[3] = {{10, &ring[2]}, {20, 0}, {30, ring + 1}};
__constant uint odd[3] = {1, 3, 5}, even[3] = {2, 4, 6};
__constant uint *__constant rows[3] = {odd, &even[1], 0};
__constant char *__constant names[2] = {"zero", "one"};

kernel void tables_of_pointers(ARGS) {
    uint i = get_global_id(0), sum = 0;
    for (__constant Node *node = ring + i % 3; node; node = node->next) sum += node->value;
    out[i] = 1000 * names[i & 1][1] + sum + (rows[i % 3] ? rows[i % 3][1] : 0);
}

kernel void argument_or_table(__global uint *out, __constant uint *in, int n) {
    uint i = get_global_id(0);
    __constant uint *kept[3] = {odd, in, even}, *chosen = i & 1 ? even : in + i;
    out[2 * i] = chosen[2];
    out[2 * i + 1] = kept[i % 3][1] + (kept[i % 3] == in);
}

kernel void named_only_in_a_table(ARGS) {
    __local uint first[8], second[8];
    __local uint *sides[2] = {first, second};
    uint l = get_local_id(0);
    sides[n & 1][l] = in[l];
    sides[~n & 1][l] = l;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[l] = sides[l & 1][7 - l];
}

typedef union { float real; uchar4 bytes; struct { ushort low, high; } halves; } Word;
typedef struct __attribute__((packed)) { uchar tag; Word word; ushort2 pair[2]; } Odd;

Odd changed(Odd x, uint i) {
    x.word.bytes[i & 3] = x.tag;
    x.pair[i >> 2 & 1][i & 1] = x.word.halves.high;
    return x;
}

kernel void nested(__global Odd *out, __global const Odd *in, Odd given) {
    uint i = get_global_id(0);
    given.tag += i;
    out[i] = changed(i % 3 ? in[i] : given, i);
}
