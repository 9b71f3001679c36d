// Wrong on purpose: work-items 64 apart share a table, and nothing keeps them apart in time.
#define WORDS 256

__kernel void digest(__global uint *area, __global uint *digests) {
    uint id = get_global_id(0), sum = 0;
    __global uint *table = area + id % 64 * WORDS;
    for (int i = 0; i < WORDS; i++)
        table[i] = id * i;
    for (int i = 0; i < WORDS; i++)
        sum += table[(i * 37 + id) % WORDS];
    digests[id] = sum;
}
