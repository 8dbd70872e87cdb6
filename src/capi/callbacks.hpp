#pragma once

#include "opweave/extend/problem.hpp"
#include "opweave/opweave.h"

namespace opweave::capi {

/// The results that a host's `infer` callback gives for the problem.
Specs infer_by(ow_operator_fn infer, void* user, const Problem& problem);

}  // namespace opweave::capi
