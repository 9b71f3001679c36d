#pragma OPENCL EXTENSION cl_intel_channels : enable

// Streams cost far less hardware than buffers do, so most kernels here get their data from one.
#define STREAM(type, name) channel type name __attribute__((io(#name)))
#define PORTS(name) STREAM(int, name##_in); STREAM(int, name##_out)
#define GET read_channel_intel
#define PUT write_channel_intel
#define AUTORUN __attribute__((max_global_work_dim(0), autorun))
