#include "opweave/ops/optimizer.hpp"

#include <cmath>

#include "backends/reference/tensor.hpp"
#include "ops/elementwise/momentum.hpp"

namespace opweave::reference {
namespace {

using Values = Tensor<double>::Values;

void sgd_step(Real& call) {
  const auto& options = call.options.as<SgdOptions>();
  check_momentum(options, call.problem.has(2));
  const Values& parameter = call.in[0].values;
  Values grad = call.in[1].values * (options.maximize ? -1 : 1);
  if (options.weight_decay != 0) grad += options.weight_decay * parameter;
  Values& buffer = call.out[1].values = call.in[2].values;
  if (options.momentum != 0) {
    buffer = options.first_step
                 ? grad
                 : Values((options.momentum * buffer) + ((1 - options.dampening) * grad));
    grad = options.nesterov ? Values(grad + (options.momentum * buffer)) : buffer;
  }
  call.out[0].values = parameter - (options.learning_rate * grad);
}

/// From the nearer end, as in PyTorch, which decides what becomes of infinities.
Values interpolate(const Values& from, const Values& to, double weight) {
  if (weight < 0.5) return from + (weight * (to - from));
  return to - ((1 - weight) * (to - from));
}

void adamw_step(Real& call) {
  const auto& [rate, beta1, beta2, epsilon, decay, step, maximize] =
      call.options.as<AdamWOptions>();
  const Values grad = call.in[1].values * (maximize ? -1 : 1);
  const Values& first = call.out[1].values = interpolate(call.in[2].values, grad, 1 - beta1);
  const Values& second = call.out[2].values =
      (beta2 * call.in[3].values) + ((1 - beta2) * grad.square());
  const Values mean = first / (1 - std::pow(beta1, step));
  const Values mean_square = second / (1 - std::pow(beta2, step));
  call.out[0].values =
      (call.in[0].values * (1 - (rate * decay))) - (rate * mean / (mean_square.sqrt() + epsilon));
}

}  // namespace

void add_optimizer_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("sgd_step", sgd_step));
  kernels.push_back(kernel("adamw_step", adamw_step));
}

}  // namespace opweave::reference
