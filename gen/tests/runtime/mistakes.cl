#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int tokens;

kernel void shift(global const int *restrict a, global int *restrict o, int distance) {
    for (int i = 1; i < 6; i++) o[i] = a[i - distance] + 1;
}

kernel void far(global int *first, global const int *second, global int *third, int index) {
    first[index] = second[0];
    third[0] = 1;
}

kernel void give(global const int *restrict a, global int *o) {
    o[0] = write_channel_nb_intel(tokens, a[0]);
}

kernel void take(global int *o) { o[0] = read_channel_intel(tokens); }
