#pragma once

#include "backends/reference/tensor.hpp"

namespace opweave::reference {

void attend_with_cache(Real& call);

}  // namespace opweave::reference
