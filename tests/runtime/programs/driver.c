// Calls one of PIPELINES on the arguments in the file `call`, and writes them back to it.
#include <stdio.h>
#include <stdlib.h>

#include "HalideRuntime.h"

// Offsets are from the start of the file. A scalar has -1 dimensions, and null data has offset 0.
typedef struct {
  int32_t data, shape, dimensions;
  struct halide_type_t type;
} Argument;

typedef struct {
  int32_t pipeline, status, count;
  Argument arguments[];
} Call;

#define X(name) int name##_argv(void **);
PIPELINES
#undef X
#define X(name) name##_argv,
static int (*const pipelines[])(void **) = {PIPELINES};

static int context;

static void print(void *given, const char *message) {
  printf("%s%s", given == &context ? "" : "(wrong context) ", message);
}

// An extern stage. The casts to 64 bits rely on the caller's extension of each argument.
int add_up(void *given, int8_t a, uint16_t b, int32_t c, uint32_t d, int64_t e, float f, double g,
           struct halide_buffer_t *out) {
  if (out->host) {
    *(int64_t *)out->host = (int64_t)a + b + c + (int32_t)d + e + (int64_t)(f * g);
  }
  return given != &context;
}

int main(void) {
  FILE *file = fopen("call", "r+b");
  fseek(file, 0, SEEK_END);
  size_t size = ftell(file);
  char *bytes = halide_malloc(NULL, size);
  rewind(file);
  if (fread(bytes, 1, size, file) != size) return 1;

  Call *call = (Call *)bytes;
  void *user_context = &context, **argv = calloc(call->count + 1, sizeof *argv);
  argv[0] = &user_context;
  for (int i = 0; i < call->count; i++) {
    Argument *argument = &call->arguments[i];
    argv[i + 1] = bytes + argument->data;
    if (argument->dimensions >= 0) {
      struct halide_buffer_t *buffer = argv[i + 1] = calloc(1, sizeof *buffer);
      buffer->host = argument->data ? (uint8_t *)bytes + argument->data : NULL;
      buffer->type = argument->type;
      buffer->dimensions = argument->dimensions;
      buffer->dim = (halide_dimension_t *)(bytes + argument->shape);
    }
  }
  halide_set_custom_print(print);
  halide_set_error_handler(print);
  for (int left = call->status; left > 0; left--) call->status = pipelines[call->pipeline](argv);

  rewind(file);
  return fwrite(bytes, 1, size, file) != size || fclose(file);
}
