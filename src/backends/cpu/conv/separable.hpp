#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// Plans `separable_conv` or `scaled_conv`.
Plan plan_separable(const Problem& problem, const std::string& variant);

}  // namespace opweave::cpu
