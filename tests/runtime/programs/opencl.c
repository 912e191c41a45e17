// Runs `shifted`, on our context or else on its own, and prints what came of it.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "shifted.h"

#include "HalideRuntimeOpenCL.h"

static void report(void *user_context, const char *message) { puts(message); }

#ifdef OWN_CONTEXT
static cl_context own_context;
static cl_command_queue own_queue;
static int held;

int halide_acquire_cl_context(void *user_context, cl_context *context, cl_command_queue *queue,
                              bool create) {
    *context = own_context;
    *queue = own_queue;
    held++;
    return 0;
}

int halide_release_cl_context(void *user_context) {
    held--;
    return 0;
}

static cl_uint references(cl_mem memory) {
    cl_uint count = 0;
    if (memory) clGetMemObjectInfo(memory, CL_MEM_REFERENCE_COUNT, sizeof count, &count, NULL);
    else clGetContextInfo(own_context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL);
    return count;
}
#endif

int main(int count, char **arguments) {
    const int width = count > 1 ? atoi(arguments[1]) : 4;
    int *values = calloc(width, sizeof *values);
    halide_dimension_t dimension = {0, width, 1, 0};
    halide_buffer_t out = {.type = {halide_type_int, 32, 1}, .dimensions = 1, .dim = &dimension};
    halide_set_error_handler(report);
    if (count > 2) halide_opencl_set_platform_name(arguments[2]);
#ifdef OWN_CONTEXT
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    own_context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    own_queue = clCreateCommandQueue(own_context, device, 0, NULL);
    cl_mem memory = clCreateBuffer(own_context, CL_MEM_READ_WRITE, 4 * width, NULL, NULL);
    const cl_uint before = references(NULL);
    if (halide_opencl_wrap_cl_mem(NULL, &out, (uintptr_t)memory) || shifted(&out)) return 1;
    if (halide_opencl_get_cl_mem(NULL, &out) != (uintptr_t)memory) return 2;
    clEnqueueReadBuffer(own_queue, memory, CL_TRUE, 0, 4 * width, values, 0, NULL, NULL);
    halide_opencl_detach_cl_mem(NULL, &out);
    halide_device_release(NULL, halide_opencl_device_interface());
    if (held || references(memory) != 1 || references(NULL) != before) return 3;
#else
    out.host = (uint8_t *)values;
    if (shifted(&out) || halide_copy_to_host(NULL, &out)) return 0;
    halide_device_free(NULL, &out);
#endif
    printf("%d %d\n", values[0], values[width - 1]);
    return 0;
}
