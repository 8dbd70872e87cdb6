#pragma once

#include "backends/common/rnn/sweeps.hpp"

namespace opweave::cpu {

/// The `run` of a plan of `recurrent_layouts` for `projected_lstm` or its backward.
sweeps::Run plan_projected(const Problem& problem, Plan& plan);

}  // namespace opweave::cpu
