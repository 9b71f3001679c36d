#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int values;

kernel void bump(global int *x, int by) { x[get_global_id(0)] += by; }

kernel void send(int n) {
    for (int i = 0; i < n; i++) write_channel_intel(values, i);
}

kernel void receive(global int *out, int n) {
    for (int i = 0; i < n; i++) out[i] = read_channel_intel(values);
}
