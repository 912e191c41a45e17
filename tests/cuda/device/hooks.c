/* Three threads call a library, each on its own stream of a context that they all supply. */
#include <cuda.h>
#include <pthread.h>
#include "HalideRuntimeCuda.h"
#include "plus_100.h"

#define CHECK(condition) if (!(condition)) return __LINE__

static CUcontext context;
static _Atomic int held;
static __thread CUstream own_stream;

static int acquire(void *user, void **result, bool create) { held++; return *result = context, 0; }
static int release(void *user) { held--; return 0; }
static int get_stream(void *user, void *in, void **result) { return *result = own_stream, in != context; }

static int work(int number) {
    int values[8] = {0};
    halide_dimension_t shape[] = {{0, 4, 1}, {0, 2, 4}};
    halide_buffer_t src = {.type = {halide_type_int, 32, 1}, .dimensions = 2, .dim = shape}, out = src;
    CUdeviceptr memory;
    CUcontext popped;
    out.host = (uint8_t *)values;
    CHECK(!cuCtxPushCurrent(context) && !cuStreamCreate(&own_stream, CU_STREAM_NON_BLOCKING));
    CHECK(!cuMemAlloc(&memory, sizeof values) && !cuMemsetD32Async(memory, number, 8, own_stream));
    CHECK(!cuCtxPopCurrent(&popped) && !halide_cuda_wrap_device_ptr(NULL, &src, memory));
    CHECK(!plus_100(&src, &out) && halide_cuda_get_device_ptr(NULL, &out));
    CHECK(!halide_copy_to_host(NULL, &out) && values[7] == 100 + number);
    CHECK(halide_cuda_get_device_ptr(NULL, &src) == memory);
    CHECK(!halide_cuda_detach_device_ptr(NULL, &src) && !src.device && !halide_device_free(NULL, &out));
    CHECK(!cuCtxGetCurrent(&popped) && !popped && !cuCtxPushCurrent(context));
    CHECK(!cuMemFree(memory) && !cuStreamDestroy(own_stream) && !cuCtxPopCurrent(&popped));
    return 0;
}

static void *start(void *number) { return (void *)(long)work((long)number); }

int first_failing_line(void) {
    const struct halide_device_interface_t *device = halide_cuda_device_interface();
    void *fetched, *line;
    CUcontext popped;
    pthread_t threads[3];
    int major, minor;
    halide_cuda_acquire_context_t usual = halide_set_cuda_acquire_context(acquire);
    CHECK(!usual(NULL, &fetched, false) && !fetched && !usual(NULL, &fetched, true) && fetched);
    CHECK(!cuCtxCreate(&context, 0, 0) && !cuCtxPopCurrent(&popped));
    halide_cuda_release_context_t usual_release = halide_set_cuda_release_context(release);
    halide_set_cuda_get_stream(get_stream);
    for (long at = 0; at < 3; at++) pthread_create(&threads[at], NULL, start, (void *)at);
    for (int at = 0; at < 3; at++)
        if (pthread_join(threads[at], &line) || line) return (long)line;
    CHECK(!device->compute_capability(NULL, &major, &minor) && major >= 3 && minor < 10);
    CHECK(!halide_cuda_release_unused_device_allocations(NULL));
    halide_device_release(NULL, device);
    CHECK(held == 0 && !cuCtxDestroy(context));
    halide_set_cuda_acquire_context(usual);
    halide_set_cuda_release_context(usual_release);
    halide_set_cuda_get_stream(NULL);
    halide_device_release(NULL, device);
    return 0;
}
