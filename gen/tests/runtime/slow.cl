// One slow computation, behind each way of waiting for its input.
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel uint rounds __attribute__((io("rounds")));
channel uint digest __attribute__((io("digest")));
#define AUTORUN __attribute__((max_global_work_dim(0), autorun)) kernel

uint stretch(uint n) {
    uint h = 1;
    for (uint i = 0; i < n; i++) h = h * 33 + i;
    return h;
}

#ifdef BLOCKING
AUTORUN void serve(void) {
    for (;;) write_channel_intel(digest, stretch(read_channel_intel(rounds)));
}
#elif defined POLLING
AUTORUN void serve(void) {
    for (;;) {
        bool ok;
        uint n = read_channel_nb_intel(rounds, &ok);
        if (ok) write_channel_intel(digest, stretch(n));
    }
}
#elif defined STATE_MACHINE
AUTORUN void serve(void) {
    uint n = 0, i = 0, h = 1;
    bool busy = false;
    for (;;) {
        if (!busy) {
            n = read_channel_nb_intel(rounds, &busy), i = 0, h = 1;
        } else if (i < n) {
            h = h * 33 + i++;
        } else {
            write_channel_intel(digest, h), busy = false;
        }
    }
}
#elif defined BACKGROUND
kernel void serve(global uint *out, int most) {
    for (int k = 0; k < most; k++) out[k] = stretch(read_channel_intel(rounds));
}
#endif
