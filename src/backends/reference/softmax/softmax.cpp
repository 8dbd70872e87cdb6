#include "backends/reference/softmax/softmax.hpp"

#include <cmath>

#include "backends/reference/tensor.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::reference {
namespace {

using Line = Eigen::ArrayXd;

/// Eigen's own exponential never reaches zero.
Line exp_of(const Line& x) {
  return x.unaryExpr([](double value) { return std::exp(value); });
}

Line softmax_of(const Line& x) { return exp_of(log_softmax_of(x)); }

Line softmax_gradient(const Line& grad, const Line& result) {
  return result * (grad - (grad * result).sum());
}

/// Applies `function` to each line of the inputs.
template <class... Lines>
Kernel along_axis(const std::string& op, Line (*function)(const Lines&...)) {
  return kernel(op, [function](Real& call) {
    const Shape& shape = call.in[0].shape;
    const int axis = wrap_axis(call.options.as<SoftmaxOptions>().axis, shape.size());
    for_each_line(shape, axis, [&](const auto& line) {
      if constexpr (sizeof...(Lines) == 1) {
        call.out[0].values(line) = function(call.in[0].values(line));
      } else {
        call.out[0].values(line) = function(call.in[0].values(line), call.in[1].values(line));
      }
    });
  });
}

}  // namespace

Line log_softmax_of(const Line& x) {
  const Line shifted = x - x.maxCoeff<Eigen::PropagateNaN>();
  return shifted - std::log(exp_of(shifted).sum());
}

Line log_softmax_gradient(const Line& grad, const Line& result) {
  return grad - (exp_of(result) * grad.sum());
}

void add_softmax_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(along_axis("softmax", softmax_of));
  kernels.push_back(along_axis("log_softmax", log_softmax_of));
  kernels.push_back(along_axis("softmax_backward", softmax_gradient));
  kernels.push_back(along_axis("log_softmax_backward", log_softmax_gradient));
}

}  // namespace opweave::reference
