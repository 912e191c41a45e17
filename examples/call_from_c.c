// Blurs an edge with box_blur, from cmake/filters.py. CONTRIBUTING.md has the commands.
#include <stdio.h>

#include "box_blur.h"

enum { width = 64, height = 64 };

int main(void) {
    uint8_t before[width * height], after[width * height];
    for (int at = 0; at < width * height; at++) before[at] = at % width < width / 2 ? 100 : 160;

    halide_dimension_t shape[] = {{0, width, 1, 0}, {0, height, width, 0}};
    halide_buffer_t src = {.host = before, .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = shape};
    halide_buffer_t blurred = src;
    blurred.host = after;
    int error = box_blur(&src, &blurred);
    if (error) return error;

    for (int x = width / 2 - 2; x < width / 2 + 2; x++) printf("%d ", after[x]);
    printf("\n");
}
