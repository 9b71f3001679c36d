// Tables, vectors, structs and private arrays.
#define ARGS __global uint *out, __global const uint *in, int n

typedef struct { uchar tag; short level; uint words[3]; } Record;
typedef struct __attribute__((packed)) { uchar tag; uint word; } Packed;
typedef struct { uint words[24]; } Large;

__constant short squares[2][5] = {{0, 1, 4, 9, 16}, {-1, -4, -9, -16, -25}};
__constant Record records[3] = {{1, -2, {3, 4, 5}}, {6, 7, {8}}, {255, -300, {0, 0, ~0u}}};

kernel void tables(__global uint *out, __constant uint *in, int n) {
    uint i = get_global_id(0), x = in[i];
    Record chosen = records[min(x & 3, 2u)];
    out[i] = squares[x >> 31][min(x >> 4 & 7, 4u)] + chosen.level + chosen.words[2] + "text"[i % 5];
}

kernel void vectors(ARGS) {
    uint i = get_global_id(0);
    uint3 v = ((__global const uint3 *)in)[i];
    char8 bytes = as_char8(v.zx) >> (char)1;
    int4 w = (int4)(as_int2(max(bytes, bytes.s76543210)), as_int2(v.yy));
    w = w < 0 ? ~w : w.wzyx;
    w[i % 4] = bytes[v.x % 8];
    ((__global int4 *)out)[i] = w;
}

Record advanced(Record r, uint by) {
    r.words[by & 1] += r.tag;
    r.level ^= by;
    return r;
}

kernel void structs(__global Record *out, __global const Packed *in, int n) {
    uint i = get_global_id(0);
    Packed p = in[i];
    Record r = out[i];
    if (p.tag & 1) r = advanced(r, p.word);
    out[i] = r;
}

kernel void by_value(__global uint *out, Record r, short2 pair, char small) {
    uint i = get_global_id(0);
    r.words[i & 1] = pair.y;
    out[i] = r.words[i >> 1 & 1] + r.words[2] + r.level + pair.x + small;
}

kernel void large_copy(__global Large *out, __global const Large *in, int n) {
    uint i = get_global_id(0);
    if (i % 4) out[i] = in[i + 1];
}

kernel void histogram(ARGS) {
    uint i = get_global_id(0), x = in[i], sum = 0;
    uchar counts[20] = {0};
    short weights[6] = {5, -4, 3, -2, 1, 9};
    for (uint k = 0; k < x % 8; k++) counts[x >> 4 * k & 15]++;
    weights[x >> 30] = n;
    for (uint k = 0; k < 20; k++) sum = 3 * sum + counts[k] + weights[k & 3];
    out[i] = sum;
}
