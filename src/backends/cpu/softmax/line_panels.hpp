#pragma once

#include "backends/common/layouts.hpp"
#include "kernels/cpu/softmax/line_panels.hpp"

namespace opweave::cpu {

/// Panels of an axis, for `inputs` inputs and the problem's first output, all like `dense`.
kernels::LinePanels panels_of(const Descriptor& dense, std::int64_t axis, int inputs,
                              const Problem& problem);

}  // namespace opweave::cpu
