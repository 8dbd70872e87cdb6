#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

struct SoftmaxOptions {
  std::int64_t axis = -1;
};

/// `exp(x) / sum(exp(x))` along an axis. A row that holds NaN or +inf, or only -inf, gives NaN.
Array softmax(const Array& x, const SoftmaxOptions& options = {}, const Output& out = {});
/// `log(softmax(x))`, which stays finite where the softmax underflows to zero.
Array log_softmax(const Array& x, const SoftmaxOptions& options = {}, const Output& out = {});

/// The gradient of `x`, from the forward call's result and the gradient of that.
Array softmax_backward(const Array& grad, const Array& result, const SoftmaxOptions& options = {},
                       const Output& out = {});
Array log_softmax_backward(const Array& grad, const Array& result,
                           const SoftmaxOptions& options = {}, const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
