#ifndef HALIDE_NB_${flat_name}_PYTORCH_H
#define HALIDE_NB_${flat_name}_PYTORCH_H

#include <ATen/core/Tensor.h>

#include <vector>

$header
$errors
#ifndef HALIDE_NB_TENSORS
#define HALIDE_NB_TENSORS
namespace halide_nb {

// A tensor's memory as a halide_buffer_t. The last axis is dimension 0.
class TensorView {
public:
    TensorView(const at::Tensor &tensor, const char *name, at::ScalarType dtype,
               halide_type_t type) {
        TORCH_CHECK(tensor.is_cpu(), "The tensor ", name, " must be on the CPU.");
        TORCH_CHECK(tensor.scalar_type() == dtype, "The tensor ", name, " must hold ", dtype,
                    ", not ", tensor.scalar_type(), ".");
        for (int64_t axis = tensor.dim() - 1; axis >= 0; axis--) {
            const int64_t extent = tensor.size(axis), stride = tensor.stride(axis);
            TORCH_CHECK(extent <= INT32_MAX && stride <= INT32_MAX, "The tensor ", name,
                        " has an extent or a stride beyond 32 bits.");
            dimensions.push_back({0, (int32_t)extent, (int32_t)stride, 0});
        }
        // An empty tensor has no address, which would make the call a bounds query.
        buffer.host = (uint8_t *)(tensor.numel() ? tensor.data_ptr() : this);
        buffer.type = type;
        buffer.dimensions = (int32_t)dimensions.size();
        buffer.dim = dimensions.data();
    }

    operator halide_buffer_t *() {
        return &buffer;
    }

private:
    halide_buffer_t buffer = {};
    std::vector<halide_dimension_t> dimensions;
};

}  // namespace halide_nb
#endif

$function
#endif
