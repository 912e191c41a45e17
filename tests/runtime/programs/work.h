// The pipelines that test_abi.py compiles. They differ only in that one is traced and prints.
#include "HalideRuntime.h"

typedef int Work(void *context, int32_t gain, struct halide_buffer_t *out);
Work quiet, traced;

enum { WRONG_RESULT = 1 };

static inline int run_work(Work *work, void *context, int32_t gain) {
  int32_t values[8][16];
  halide_dimension_t shape[] = {{0, 16, 1, 0}, {0, 8, 16, 0}};
  struct halide_buffer_t out = {
      .host = (uint8_t *)values, .type = {halide_type_int, 32, 1}, .dimensions = 2, .dim = shape};
  int status = work(context, gain, &out);
  for (int i = 0; i < 8 * 16 && !status; i++) {
    if (values[i / 16][i % 16] != i % 16 * gain + i / 16) return WRONG_RESULT;
  }
  return status;
}
