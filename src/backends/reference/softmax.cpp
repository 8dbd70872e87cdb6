#include "opweave/ops/softmax.hpp"

#include <cmath>

#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

void softmax(Real& call) {
  const Tensor<double>& x = call.in[0];
  const int axis = wrap_axis(call.options.as<SoftmaxOptions>().axis, x.shape.size());
  for_each_line(x.shape, axis, [&](const auto& line) {
    const Eigen::ArrayXd shifted =
        x.values(line) - x.values(line).template maxCoeff<Eigen::PropagateNaN>();
    const Eigen::ArrayXd powers = shifted.unaryExpr([](double value) { return std::exp(value); });
    call.out[0].values(line) = powers / powers.sum();
  });
}

}  // namespace

void add_softmax_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("softmax", softmax));
}

}  // namespace opweave::reference
