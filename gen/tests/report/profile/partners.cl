#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int values __attribute__((depth(8)));
channel int relayed[3];

kernel void quick_source(int n) {
    for (int i = 0; i < n; i++) write_channel_intel(values, i);
}

kernel void slow_sink(global int *out, int n) {
    int total = 0;
#pragma ii 8
    for (int i = 0; i < n; i++) total += read_channel_intel(values);
    *out = total;
}

kernel void slow_source(int n) {
    float x = 1;
    for (int i = 0; i < n; i++) {
        x += 3;
        write_channel_intel(relayed[0], as_int(x));
    }
}

__attribute__((autorun, max_global_work_dim(0), num_compute_units(2)))
kernel void relay(void) {
    int k = get_compute_id(0);
    while (1) write_channel_intel(relayed[k + 1], read_channel_intel(relayed[k]));
}

kernel void quick_sink(global int *out, int n) {
    int total = 0;
    for (int i = 0; i < n; i++) total += read_channel_intel(relayed[2]);
    *out = total;
}
