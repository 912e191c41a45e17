// Sharpens an edge with two libraries. With Halide's HalideBuffer.h, pass its Buffers instead.
#include <cstdio>
#include <vector>

#include "add_detail.h"
#include "box_blur.h"

constexpr int width = 64, height = 64;

struct Image {
    std::vector<uint8_t> pixels = std::vector<uint8_t>(width * height);
    halide_dimension_t shape[2] = {{0, width, 1, 0}, {0, height, width, 0}};
    halide_buffer_t buffer = {0, nullptr, pixels.data(), 0, {halide_type_uint, 8, 1}, 2, shape, nullptr};
};

int main() {
    Image src, blurred, sharp;
    for (int at = 0; at < width * height; at++) src.pixels[at] = at % width < width / 2 ? 100 : 150;

    if (int error = box_blur(&src.buffer, &blurred.buffer)) return error;
    if (int error = filters::add_detail(&src.buffer, &blurred.buffer, 1.5f, &sharp.buffer)) return error;

    for (int x = width / 2 - 3; x < width / 2 + 3; x++) std::printf("%d ", sharp.pixels[x]);
    std::printf("\n");
}
