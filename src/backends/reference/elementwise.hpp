#pragma once

#include "backends/reference/tensor.hpp"

namespace opweave::reference {

/// Applies the problem's epilogue to the call's first output.
void apply_epilogue(Real& call);

}  // namespace opweave::reference
