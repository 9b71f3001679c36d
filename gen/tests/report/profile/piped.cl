#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int input __attribute__((io("in")));
channel int output __attribute__((io("out")));

__attribute__((autorun, max_global_work_dim(0)))
kernel void negate(void) {
    while (1) write_channel_intel(output, -read_channel_intel(input));
}
