#pragma once

#include "opweave/ops/random.hpp"

namespace opweave {

/// Fails for a row of random_categorical's weights.
[[noreturn]] void reject_weights(std::int64_t row);

}  // namespace opweave
