#pragma once

#include "opweave/extend/expect.hpp"
#include "opweave/ops/optimizer.hpp"

namespace opweave {

/// Only a running kernel sees both the momentum and the inputs, so it asks before it writes.
inline void check_momentum(const SgdOptions& options, bool has_buffer) {
  expect_option("sgd_step", has_buffer || options.momentum == 0, "momentum", options.momentum,
                "0 without a momentum_buffer");
}

}  // namespace opweave
