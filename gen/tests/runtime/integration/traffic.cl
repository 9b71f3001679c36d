// What saxpy does not ask of a system: streams, single scattered beats, and reads of fresh writes.
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel uint outward __attribute__((io("tx")));
channel uint inward __attribute__((io("rx")));

__kernel void send(__global const uint *in, uint n) {
    for (uint i = 0; i < n; i++) write_channel_intel(outward, in[i]);
}

__kernel void tally(__global uint *bins, __global ushort *restrict order, uint n) {
    for (uint i = 0; i < n; i++) {
        uint value = read_channel_intel(inward);
        bins[value % 16 * 160] += value;
        order[i * 37 % 512] = value;
    }
}
