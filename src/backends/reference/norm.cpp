#include "opweave/ops/norm.hpp"

#include <cmath>

#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

void batch_norm(Real& call) {
  const double epsilon = call.options.as<BatchNormOptions>().epsilon;
  for_each_index(call.in[0].shape, [&](const Dims& index) {
    const auto parameter = [&](int input, double otherwise) {
      return call.in[input] ? call.in[input].values(index[1]) : otherwise;
    };
    const double normal =
        (call.in[0][index] - parameter(1, 0)) / std::sqrt(parameter(2, 1) + epsilon);
    call.out[0][index] = (normal * parameter(3, 1)) + parameter(4, 0);
  });
}

}  // namespace

void add_norm_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("batch_norm", batch_norm));
}

}  // namespace opweave::reference
