// {"seed": 111, "options": [], "cramped": null, "local_size": null, "grains": {"xs": 4, "ys": 4, "zs": 4, "in": 4, "flat": 4}}
// The selects share their arms, so a pass that follows every path through them never ends.
__kernel void k(__global ulong *restrict out, __global const uint *in, uint q) {
    uchar a = 1, b = 2;
    for (int i = 0; i < (q & 7); i++) {
        ulong swaps = in[i] + ((ulong)q << 32);
        #pragma unroll
        for (int bit = 0; bit < 40; bit++) {
            uchar first = swaps >> bit & 1 ? b : a;
            b = swaps >> bit & 1 ? a : b;
            a = first;
        }
    }
    out[0] = a << 8 | b;
}
