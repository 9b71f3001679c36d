// {"seed": 980646, "options": [], "cramped": null, "local_size": [3, 1], "grains": {"xs": 16, "ys": 16, "zs": 16, "in": 4, "flat": 4}}
// `y[1]` is loaded before the loop, and must still take the byte that its second trip stores.
__kernel void k(__global uint *ys) {
    uint id = get_global_id(0) - get_global_offset(0)
        + get_global_size(0) * (get_global_id(1) - get_global_offset(1));
    __global uint *y = ys + id * 128;
    for (int i = 0; i < 2; i++) {
        ((__global uchar *)y)[i + 3] *= 2;
        y[1] ^= 1;
    }
}
