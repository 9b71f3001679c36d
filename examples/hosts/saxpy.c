/* An ordinary OpenCL host for saxpy.cl. It takes the source, or an .aocx that was built from it.
 *
 *     ndpipe exec -- cc examples/hosts/saxpy.c -o saxpy -lOpenCL
 *     ndpipe exec -- ./saxpy examples/saxpy.cl
 */
#include <CL/opencl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ITEMS 4096

static void check(cl_int code, const char *step) {
    if (code != CL_SUCCESS) {
        fprintf(stderr, "%s failed with error %d\n", step, code);
        exit(1);
    }
}

static char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    char *content = NULL;
    if (file && fseek(file, 0, SEEK_END) == 0) {
        *size = ftell(file);
        content = malloc(*size);
        rewind(file);
    }
    if (!content || fread(content, 1, *size, file) != *size) {
        perror(path);
        exit(1);
    }
    fclose(file);
    return content;
}

static cl_program build(cl_context context, cl_device_id device, const char *path) {
    size_t size;
    cl_int code;
    const char *content = read_file(path, &size), *suffix = strrchr(path, '.');
    cl_program program =
        suffix && strcmp(suffix, ".aocx") == 0
            ? clCreateProgramWithBinary(context, 1, &device, &size,
                                        (const unsigned char **)&content, NULL, &code)
            : clCreateProgramWithSource(context, 1, &content, &size, &code);
    check(code, "making the program");
    if ((code = clBuildProgram(program, 1, &device, "", NULL, NULL)) != CL_SUCCESS) {
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
        char *log = malloc(size);
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
        fputs(log, stderr);
    }
    check(code, "building");
    return program;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s saxpy.cl|saxpy.aocx\n", argv[0]);
        return 2;
    }
    cl_int code;
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    check(code, "making a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &code);
    check(code, "making a queue");
    cl_kernel saxpy = clCreateKernel(build(context, device, argv[1]), "saxpy", &code);
    check(code, "finding the kernel");

    static float a = 2, x[ITEMS], y[ITEMS];
    for (int i = 0; i < ITEMS; i++) x[i] = i, y[i] = 1;
    cl_mem on_x = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof x, x, &code);
    check(code, "making x");
    cl_mem on_y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof y, y, &code);
    check(code, "making y");
    check(clSetKernelArg(saxpy, 0, sizeof a, &a), "setting a");
    check(clSetKernelArg(saxpy, 1, sizeof on_x, &on_x), "setting x");
    check(clSetKernelArg(saxpy, 2, sizeof on_y, &on_y), "setting y");

    size_t items = ITEMS, group = 256;
    cl_event launch;
    cl_ulong start, end;
    check(clEnqueueNDRangeKernel(queue, saxpy, 1, NULL, &items, &group, 0, NULL, &launch), "launching");
    check(clEnqueueReadBuffer(queue, on_y, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL), "reading y");
    clGetEventProfilingInfo(launch, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    clGetEventProfilingInfo(launch, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);

    int wrong = 0;
    for (int i = 0; i < ITEMS; i++) wrong += y[i] != a * i + 1;
    printf("%d of %d results are right, in %.1f us\n", ITEMS - wrong, ITEMS, (end - start) / 1e3);
    return wrong != 0;
}
