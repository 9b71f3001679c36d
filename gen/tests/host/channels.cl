#pragma OPENCL EXTENSION cl_intel_channels : enable

typedef struct { short id; uchar a, b, c, d; } Tag;

channel int queue __attribute__((depth(8)));
channel int logged __attribute__((depth(2)));
channel float samples __attribute__((io("samples")));
channel float doubled __attribute__((io("doubled")));
channel int3 points __attribute__((io("points")));
channel int3 totals __attribute__((io("totals")));
channel Tag tags __attribute__((io("tags")));
channel int tx __attribute__((io("tx")));
channel int rx __attribute__((io("rx")));
channel int echo __attribute__((io("echo")));
channel int spare;

__kernel void put(__global const int *in, int n) {
    for (int i = 0; i < n; i++) write_channel_intel(queue, in[i]);
}

__kernel void get(__global int *out, int n) {
    for (int i = 0; i < n; i++) out[i] = read_channel_intel(queue);
}

__kernel void note(int first, int n) {
    for (int i = 0; i < n; i++) write_channel_intel(logged, first + i);
}

__kernel void record(__global int *log) {
    for (int i = 0;; i++) log[i] = read_channel_intel(logged);
}

__attribute__((autorun)) __attribute__((max_global_work_dim(0)))
__kernel void twice() {
    write_channel_intel(doubled, 2 * read_channel_intel(samples));
}

__attribute__((autorun)) __attribute__((max_global_work_dim(0)))
__kernel void accumulate() {
    int3 total = 0;
    while (1) {
        bool ok;
        int3 point = read_channel_nb_intel(points, &ok);
        if (ok) {
            total += point;
            write_channel_intel(totals, total);
        }
    }
}

__kernel void tee(int n) {
    for (int i = 0; i < n; i++) {
        write_channel_intel(echo, i);
        write_channel_intel(spare, i);
    }
}

__kernel void discard(int n) {
    for (int i = 0; i < n; i++) read_channel_intel(spare);
}

__kernel void send(int n) {
    for (int i = 0; i < n; i++) write_channel_intel(tx, i * i);
}

__kernel void label(int n) {
    for (int i = 0; i < n; i++) {
        Tag tag = {read_channel_intel(rx), 1, 2, 3, i};
        write_channel_intel(tags, tag);
    }
}
