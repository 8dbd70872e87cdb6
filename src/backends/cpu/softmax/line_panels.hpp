#pragma once

#include "backends/common/layouts.hpp"
#include "kernels/cpu/softmax/line_panels.hpp"

namespace opweave::cpu {

/// The kernel's division of the lines along `axis` into panels. It reads `inputs` inputs and writes
/// the problem's first output, all laid out as `dense`.
kernels::LinePanels panels_of(const Descriptor& dense, std::int64_t axis, int inputs,
                              const Problem& problem);

}  // namespace opweave::cpu
