#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// The plan of any norm but lrn, forward or backward, for f64 data.
Plan plan_norm_f64(const Problem& problem);

}  // namespace opweave::cpu
