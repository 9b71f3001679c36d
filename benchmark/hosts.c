/* The host program of hosts.py. It prints the seconds that each of its steps took. */
#include <CL/opencl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) if ((call) != CL_SUCCESS) return fprintf(stderr, "%s failed\n", #call), 1

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Arguments: the source of `touch`, the bytes of its buffer, its work-items, the launches, and
 * whether to wait after each. Each line of input asks for one more measurement. */
int main(int argc, char **argv) {
    if (argc != 6) return 2;
    size_t bytes = atol(argv[2]), items = atol(argv[3]);
    int launches = atoi(argv[4]), waits = atoi(argv[5]), calls = 1000;
    cl_uint stride = bytes / 4 / items, word;
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, (const char **)argv + 1, NULL, NULL);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    cl_kernel touch = clCreateKernel(program, "touch", NULL);
    cl_uint *data = calloc(bytes, 1);
    for (int round = 1; getchar() == '\n'; round++) {
        double start = now();
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, data, NULL);
        CHECK(clSetKernelArg(touch, 0, sizeof buffer, &buffer));
        CHECK(clSetKernelArg(touch, 1, sizeof stride, &stride));
        for (int n = 0; n < launches; n++) {
            CHECK(clEnqueueNDRangeKernel(queue, touch, 1, NULL, &items, NULL, 0, NULL, NULL));
            if (waits) CHECK(clFinish(queue));
        }
        CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
        double launched = now();
        for (int n = 0; n < calls; n++) CHECK(clSetKernelArg(touch, 1, sizeof stride, &stride));
        double set = now();
        for (int n = 0; n < calls; n++)
            CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &word, 0, NULL, NULL));
        double read = now();
        CHECK(clReleaseMemObject(buffer));
        if (data[stride * (items - 1)] != (cl_uint)(round * launches)) return 1;
        printf("%g %g %g\n", launched - start, (set - launched) / calls, (read - set) / calls);
        fflush(stdout);
    }
    return 0;
}
