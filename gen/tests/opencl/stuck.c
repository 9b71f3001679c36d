/* Launches kernels of the source argv[1] in one queue and waits for them, or for what argv[2] says. */
#include <CL/cl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static cl_command_queue queue;
static cl_context context;

static cl_event launch(const char *source) {
    cl_platform_id platform;
    cl_device_id device;
    cl_event event = NULL;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    size_t items = 2;
    printf("launched %d\n", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
    fflush(stdout);
    clReleaseMemObject(buffer);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    return event;
}

int main(int argc, char **argv) {
    cl_event event = launch(argv[1]);
    const char *then = argc > 2 ? argv[2] : "";
    if (!strcmp(then, "user event")) event = clCreateUserEvent(context, NULL);
    if (!strcmp(then, "sleep")) pause();
    if (!strcmp(then, "fork")) {
        clFinish(queue);
        if (fork()) wait(NULL);
        event = launch(argv[1]);
    }
    int code = clWaitForEvents(1, &event);
    printf("waited %d\n", code);
    return code != CL_SUCCESS;
}
