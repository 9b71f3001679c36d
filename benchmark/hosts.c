/* The host program of hosts.py. Its arguments are the source of `touch`, the bytes of its buffer,
 * its work-items, the launches, and whether to wait after each. It does that work once for each
 * line of input, and at the end prints the median seconds of two small calls. */
#include <CL/opencl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CALLS 2001
#define CHECK(call) if ((call) != CL_SUCCESS) return fprintf(stderr, "%s failed\n", #call), 1
#define PRINT_MEDIAN(call)                          \
    for (int n = 0; n < CALLS; n++) {               \
        double start = now();                       \
        CHECK(call);                                \
        seconds[n] = now() - start;                 \
    }                                               \
    qsort(seconds, CALLS, sizeof *seconds, rising); \
    printf("%g\n", seconds[CALLS / 2])

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int rising(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    size_t bytes = atol(argv[2]), items = atol(argv[3]);
    int launches = atoi(argv[4]), waits = atoi(argv[5]);
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)argv + 1, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel touch = clCreateKernel(program, "touch", NULL);

    /* The first launch builds the design, and is not measured. */
    cl_uint stride = bytes / 4 / items, word, *data = memset(malloc(bytes), 1, bytes);
    cl_mem small = clCreateBuffer(context, CL_MEM_READ_WRITE, 4, NULL, NULL);
    CHECK(clSetKernelArg(touch, 0, sizeof small, &small));
    CHECK(clSetKernelArg(touch, 1, sizeof stride, &stride));
    CHECK(clEnqueueTask(queue, touch, 0, NULL, NULL));
    CHECK(clFinish(queue));

    while (puts("ready"), fflush(stdout), getchar() == '\n') {
        cl_uint expected = data[stride * (items - 1)] + launches;
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, data, NULL);
        CHECK(clSetKernelArg(touch, 0, sizeof buffer, &buffer));
        for (int n = 0; n < launches; n++) {
            CHECK(clEnqueueNDRangeKernel(queue, touch, 1, NULL, &items, NULL, 0, NULL, NULL));
            if (waits) CHECK(clFinish(queue));
        }
        CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
        CHECK(clReleaseMemObject(buffer));
        if (data[stride * (items - 1)] != expected) return 1;
    }
    static double seconds[CALLS];
    PRINT_MEDIAN(clSetKernelArg(touch, 1, sizeof stride, &stride));
    PRINT_MEDIAN(clEnqueueReadBuffer(queue, small, CL_TRUE, 0, 4, &word, 0, NULL, NULL));
    return 0;
}
