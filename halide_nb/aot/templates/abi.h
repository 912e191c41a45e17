#ifdef __has_include
#if __has_include("HalideRuntime.h")
#include "HalideRuntime.h"
#endif
#endif

// Halide's C ABI, for a build that lacks Halide's headers.
#if !defined(HALIDE_HALIDERUNTIME_H) && !defined(HALIDE_NB_ABI)
#define HALIDE_NB_ABI
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif

// A bool is a uint of one bit.
typedef enum halide_type_code_t {
    halide_type_int,
    halide_type_uint,
    halide_type_float,
    halide_type_handle,
    halide_type_bfloat
} halide_type_code_t;

struct halide_type_t {
    uint8_t code, bits;
    uint16_t lanes;
};

// The stride counts elements.
typedef struct halide_dimension_t {
    int32_t min, extent, stride;
    uint32_t flags;
} halide_dimension_t;

// `host` points to the element at the mins. With no memory, a call only fills in `dim`.
typedef struct halide_buffer_t {
    uint64_t device;
    const struct halide_device_interface_t *device_interface;
    uint8_t *host;
    uint64_t flags;
    struct halide_type_t type;
    int32_t dimensions;
    halide_dimension_t *dim;
    void *padding;
} halide_buffer_t;

struct halide_scalar_value_t {
    union {
        bool b;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
        void *handle;
    } u;
};

enum halide_argument_kind_t {
    halide_argument_kind_input_scalar,
    halide_argument_kind_input_buffer,
    halide_argument_kind_output_buffer
};

// What was never set is null. The estimates are a min and an extent for each dimension.
struct halide_filter_argument_t {
    const char *name;
    int32_t kind, dimensions;
    struct halide_type_t type;
    const struct halide_scalar_value_t *scalar_def, *scalar_min, *scalar_max, *scalar_estimate;
    const int64_t *const *buffer_estimates;
};

struct halide_filter_metadata_t {
    int32_t version, num_arguments;
    const struct halide_filter_argument_t *arguments;
    const char *target, *name;
};

typedef void (*halide_error_handler_t)(void *user_context, const char *message);
typedef void (*halide_print_t)(void *user_context, const char *message);
typedef void *(*halide_malloc_t)(void *user_context, size_t bytes);
typedef void (*halide_free_t)(void *user_context, void *block);
typedef int (*halide_task_t)(void *user_context, int index, uint8_t *closure);
typedef int (*halide_do_par_for_t)(void *user_context, halide_task_t task, int min, int size,
                                   uint8_t *closure);

// Each returns what it replaced.
halide_error_handler_t halide_set_error_handler(halide_error_handler_t handler);
halide_print_t halide_set_custom_print(halide_print_t handler);
halide_malloc_t halide_set_custom_malloc(halide_malloc_t handler);
halide_free_t halide_set_custom_free(halide_free_t handler);
halide_do_par_for_t halide_set_custom_do_par_for(halide_do_par_for_t handler);
int halide_set_num_threads(int count);

// For a buffer that a pipeline has put on a device. Set bit 0 of `flags` after writing `host`.
int halide_copy_to_host(void *user_context, halide_buffer_t *buffer);
int halide_device_sync(void *user_context, halide_buffer_t *buffer);
int halide_device_free(void *user_context, halide_buffer_t *buffer);

#ifdef __cplusplus
}
#endif
#endif
