// Three small nests that are often used to compare compilers.
#define INTS __global int *restrict
#define FLOATS __global float *restrict

__kernel void bicg(INTS a, INTS s, INTS q, INTS p, INTS r) {
    for (int i = 0; i < 30; i++) {
        int sum = q[i];
        for (int j = 0; j < 30; j++) {
            s[j] += r[i] * a[i * 30 + j];
            sum += a[i * 30 + j] * p[j];
        }
        q[i] = sum;
    }
}

__kernel void eliminate(INTS c, INTS a) {
    for (int j = 1; j < 19; j++)
        for (int i = j + 1; i < 19; i++)
            for (int k = 1; k < 20; k++) a[i * 20 + k] -= c[j] * a[j * 20 + k];
}

__kernel void rare_sum(FLOATS a, FLOATS out) {
    float sum = 0;
    for (int i = 0; i < 1000; i++) {
        float d = a[i];
        if (d >= 0) sum += ((((d + 0.5f) * d + 0.75f) * d + 0.25f) * d + 0.125f) * d;
    }
    *out = sum;
}
