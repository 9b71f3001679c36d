// A histogram in global memory, through a floating-point adder.
__kernel void weigh(__global const int *restrict bin, __global const float *restrict weight,
                    __global float *restrict totals, int n) {
    for (int i = 0; i < n; i++)
        totals[bin[i]] += weight[i];
}
