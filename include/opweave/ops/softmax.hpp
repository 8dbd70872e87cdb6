#pragma once

#include "opweave/output.hpp"

namespace opweave {

struct SoftmaxOptions {
  std::int64_t axis = -1;
};

/// `exp(x) / sum(exp(x))` along an axis. A row that holds NaN or +inf, or only -inf, gives NaN.
Array softmax(const Array& x, const SoftmaxOptions& options = {}, const Output& out = {});

}  // namespace opweave
