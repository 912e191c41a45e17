// Reads calls from stdin, makes them, and writes each one's status, messages and buffers to stdout.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "HalideRuntime.h"

extern int (*const entries[])(void *, void **);

static char messages[1 << 16];
static int context, allocations_left, live_allocations;

static void note(void *user_context, const char *message) {
    if (user_context != &context) abort();
    strncat(messages, message, sizeof messages - strlen(messages) - 1);
}

// Blocks of the exact size, so that a sanitizer sees every overrun.
static void *allocate(void *, size_t size) {
    void *block = nullptr;
    if (__atomic_fetch_sub(&allocations_left, 1, __ATOMIC_RELAXED) <= 0) return nullptr;
    __atomic_fetch_add(&live_allocations, 1, __ATOMIC_RELAXED);
    return posix_memalign(&block, 128, size) ? nullptr : block;
}

static void release(void *, void *block) {
    __atomic_fetch_sub(&live_allocations, 1, __ATOMIC_RELAXED);
    free(block);
}

static int trace(void *user_context, const halide_trace_event_t *event) {
    char line[512];
    int at = snprintf(line, 200, "%s %d %s", event->func, event->event,
                      event->trace_tag ? event->trace_tag : "-");
    for (int i = 0; i < event->dimensions; i++) at += sprintf(line + at, " %d", event->coordinates[i]);
    for (int i = 0; event->value && i < event->type.lanes; i++)
        at += sprintf(line + at, " =%d", ((const int32_t *)event->value)[i]);
    note(user_context, strcat(line, "\n"));
    return 1;
}

static long long number() {
    long long value = -1;
    return fread(&value, sizeof value, 1, stdin) == 1 ? value : -1;
}

static void put(long long value) { fwrite(&value, sizeof value, 1, stdout); }

int main() {
    halide_set_error_handler(note);
    halide_set_custom_print(note);
    halide_set_custom_malloc(allocate);
    halide_set_custom_free(release);
    halide_set_custom_trace(trace);
    for (long long entry; (entry = number()) >= 0;) {
        struct { halide_buffer_t buffer; halide_dimension_t dim[8]; char *bytes; size_t size; }
            static arguments[256];
        void *argv[256];
        allocations_left = int(number());
        const long long count = number();
        for (int i = 0; i < count; i++) {
            auto &it = arguments[i] = {};
            it.size = number();
            argv[i] = it.bytes = (char *)malloc(it.size + !it.size);
            if (fread(it.bytes, 1, it.size, stdin) != it.size) return 1;
            if ((it.buffer.dimensions = int(number())) < 0) continue;
            it.buffer.type = __builtin_bit_cast(halide_type_t, uint32_t(number()));
            it.buffer.host = (uint8_t *)it.bytes + number();
            it.buffer.dim = it.dim;
            for (int d = 0; d < it.buffer.dimensions; d++)
                it.dim[d] = {int32_t(number()), int32_t(number()), int32_t(number())};
            argv[i] = &it.buffer;
        }
        messages[0] = 0;
        const int before = live_allocations;
        put(entries[entry](&context, argv));
        put(live_allocations - before);
        put(strlen(messages));
        fputs(messages, stdout);
        for (int i = 0; i < count; i++) {
            fwrite(arguments[i].bytes, 1, arguments[i].size, stdout);
            free(arguments[i].bytes);
        }
        fflush(stdout);
    }
    halide_memoization_cache_cleanup();
}
