// Between them, these kernels hold every kind of state that outlives a cycle. None gives the same
// result when it runs twice, so a launch that is lost or repeated shows.
#pragma OPENCL EXTENSION cl_intel_channels : enable

uint place(void) {
    uint x = get_global_id(0) - get_global_offset(0), y = get_global_id(1), z = get_global_id(2);
    return x + get_global_size(0) * (y + get_global_size(1) * z);
}

// Compute units, local memory, a local atomic, and barriers in and out of a loop.
__attribute__((num_compute_units(2), max_work_group_size(8)))
kernel void groups(global int *data, int turns) {
    local int ring[8], total;
    uint size = get_local_size(0), x = get_local_id(0);
    int value = data[place()];
    if (x == 0) total = 0;
    for (int turn = 0; turn < turns; turn++) {
        ring[x] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        value += ring[size - 1 - x] ^ turn;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    atomic_add(&total, value);
    barrier(CLK_LOCAL_MEM_FENCE);
    data[place()] = value + total;
}

// A divergent loop, a private array, a read cache, a global atomic and a long operator.
kernel void items(global int *data, constant int *table, global int *sum, int bias) {
    int seen[32], value = data[place()], last = value & 3;
    for (int k = 0; k <= last; k++) seen[k] = table[(value >> 4 * k) & 255] + bias;
    value = seen[(value >> 2) & last] + (int)((float)(value & 255) * 1.5f);
    data[place()] = value + get_global_id(0);
    atomic_add(sum, value);
}

channel int questions __attribute__((depth(8))), answers;
channel int weights __attribute__((io("weights"))), log_ __attribute__((io("log")));

// A delay line and a sum, which only a reset clears.
__attribute__((max_global_work_dim(0), autorun))
kernel void echo(void) {
    int past[20] = {0}, sum = 0;
    while (1) {
        #pragma unroll
        for (int k = 19; k > 0; k--) past[k] = past[k - 1];
        past[0] = read_channel_intel(questions);
        sum += past[0];
        write_channel_intel(answers, sum - past[19]);
    }
}

// Nested loops of a single work-item, an update cache, channels and streams.
kernel void task(global int *restrict data, constant int *index, int rows, int columns) {
    for (int row = 0; row < rows; row++) {
        int weight = read_channel_intel(weights), sum = 0;
        for (int k = 0; k < columns; k++) {
            write_channel_intel(questions, weight + k);
            int answer = read_channel_intel(answers);
            data[index[row * columns + k] & 255] += answer;
            sum ^= answer;
        }
        write_channel_intel(log_, sum);
    }
}
