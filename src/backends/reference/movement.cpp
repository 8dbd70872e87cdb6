#include "opweave/ops/movement.hpp"

#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

template <class T>
void copy(Call<T>& call) {
  call.out[0].values = call.in[0].values;
}

template <class T>
void concat(Call<T>& call) {
  const int axis =
      wrap_axis(call.options.template as<ConcatOptions>().axis, call.out[0].shape.size());
  std::int64_t start = 0;
  for (const Tensor<T>& piece : call.in) {
    for_each_index(piece.shape, [&](const Dims& index) {
      Dims shifted = index;
      shifted[axis] += start;
      call.out[0][shifted] = piece[index];
    });
    start += piece.shape[axis];
  }
}

}  // namespace

void add_movement_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("copy", copy<double>, copy<std::int64_t>));
  kernels.push_back(kernel("concat", concat<double>, concat<std::int64_t>));
}

}  // namespace opweave::reference
