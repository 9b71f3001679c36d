kernel void k(global uint *p, uint n) {
    if (get_local_id(0) == 0)
        do p[n] = n; while (--n);
}
