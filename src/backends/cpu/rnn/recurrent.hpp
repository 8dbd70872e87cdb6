#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// Plans `rnn`, `gru`, `lstm` or the backward of one, in f32, on the packed microkernel.
Plan plan_recurrent(const Problem& problem);

}  // namespace opweave::cpu
