#pragma once

#include "opweave/ops/dropout.hpp"

namespace opweave::reference {

/// What dropout multiplies the element at this row-major position by.
double dropout_factor(const DropoutOptions& options, std::int64_t position);

}  // namespace opweave::reference
