// Replaces every handler, by a strong definition if STRONG is defined and otherwise by its setter.
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

#ifdef STRONG
#define HANDLER(name) halide_##name
#else
#define HANDLER(name) own_##name
#endif

static int context;
static bool refuses_memory;
static atomic_int strangers, errors, prints, mallocs, frees, events, loops, tasks;

static void count(atomic_int *calls, void *given) {
  ++*calls;
  strangers += given != &context;
}

// An error counts only if a debugger could see through the runtime to the pipeline.
void HANDLER(error)(void *given, const char *message) {
  void *frames[6];
  if (backtrace(frames, 6) == 6) count(&errors, given);
}

void HANDLER(print)(void *given, const char *message) { count(&prints, given); }

void *HANDLER(malloc)(void *given, size_t size) {
  if (refuses_memory) return NULL;
  count(&mallocs, given);
  return halide_default_malloc(given, size);
}

void HANDLER(free)(void *given, void *memory) {
  count(&frees, memory ? given : NULL);
  halide_default_free(given, memory);
}

int32_t HANDLER(trace)(void *given, const struct halide_trace_event_t *event) {
  count(&events, given);
  return 1;
}

int HANDLER(do_par_for)(void *given, halide_task_t task, int min, int size, uint8_t *closure) {
  count(&loops, given);
  return halide_default_do_par_for(given, task, min, size, closure);
}

int HANDLER(do_task)(void *given, halide_task_t task, int index, uint8_t *closure) {
  count(&tasks, given);
  return halide_default_do_task(given, task, index, closure);
}

static void report(int status) {
  printf("status %d, %d errors, %d prints, %d mallocs, %d frees, %d loops, %d tasks, %d events\n",
         status, errors, prints, mallocs, frees, loops, tasks, events);
  errors = prints = mallocs = frees = events = loops = tasks = 0;
}

int main(void) {
#ifndef STRONG
  strangers += halide_set_error_handler(own_error) != halide_default_error;
  strangers += halide_set_custom_print(own_print) != halide_default_print;
  strangers += halide_set_custom_malloc(own_malloc) != halide_default_malloc;
  strangers += halide_set_custom_free(own_free) != halide_default_free;
  strangers += halide_set_custom_trace(own_trace) != halide_default_trace;
  strangers += halide_set_custom_do_par_for(own_do_par_for) != halide_default_do_par_for;
  strangers += halide_set_custom_do_task(own_do_task) != halide_default_do_task;
#endif
  report(run_work(traced, &context, 1));
  report(run_work(traced, &context, -1));
  refuses_memory = true;
  report(run_work(traced, &context, 1));
  return strangers;
}
