kernel void bump(global uchar *x, uchar by) { x[get_global_id(0)] += by; }

kernel void spin(volatile global int *flag) {
    while (!flag[0]) flag[1]++;
    printf("saw %d\n", flag[0]);
}
