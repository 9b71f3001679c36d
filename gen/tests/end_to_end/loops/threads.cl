// Nests in which both loops carry one value.
__kernel void total(__global const int *restrict starts, __global const int *restrict data,
                    __global int *restrict out, int rows) {
    int sum = 7;
    for (int row = 0; row < rows; row++) {
        for (int k = starts[row]; k < starts[row + 1]; k++)
            sum = sum * 3 + data[k];
        out[row] = sum;
    }
}

__kernel void odd_rows(__global const int *restrict starts, __global const int *restrict data,
                       __global int *restrict out, int rows) {
    int used = 0;
    for (int row = 0; row < rows; row++) {
        if (!(row & 1))
            continue;
        for (int k = starts[row]; k < starts[row + 1]; k++)
            out[used++] = data[k];
    }
}

// The inner loop runs whether or not its value is kept, so the value must not go on regardless.
__kernel void discarded(__global const int *restrict starts, __global const int *restrict data,
                        __global int *restrict out, int rows) {
    int sum = 0;
    for (int row = 0; row < rows; row++) {
        int trial = sum, k = starts[row];
        do
            trial += data[k];
        while (++k < starts[row + 1]);
        out[row] = trial;
        if (row & 1)
            sum = trial;
    }
}

__kernel void passes(__global const int *restrict starts, __global const int *restrict data,
                     __global int *restrict out, int rows) {
    float sum = 0.0f;
    for (int pass = 0; pass < 3; pass++) {
        for (int row = 0; row < rows; row++)
            for (int k = starts[row]; k < starts[row + 1]; k++)
                sum += data[k] & 15;
        out[pass] = sum;
    }
}
