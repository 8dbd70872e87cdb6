#pragma once

#include "opweave/extend/expect.hpp"
#include "opweave/ops/optimizer.hpp"

namespace opweave {

/// Rejects a momentum without a buffer. The momentum is a run-time option, so only a running kernel
/// sees both it and the inputs. Each kernel calls this before it writes.
inline void check_momentum(const SgdOptions& options, bool has_buffer) {
  expect_option("sgd_step", has_buffer || options.momentum == 0, "momentum", options.momentum,
                "0 without a momentum_buffer");
}

}  // namespace opweave
