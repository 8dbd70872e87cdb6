#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

Plan plan_pad(const Problem& problem);
Plan plan_pad_backward(const Problem& problem);

}  // namespace opweave::cpu
