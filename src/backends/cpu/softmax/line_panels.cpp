#include "backends/cpu/softmax/line_panels.hpp"

#include "backends/cpu/planning.hpp"

namespace opweave::cpu {

kernels::LinePanels panels_of(const Descriptor& dense, std::int64_t axis, int inputs,
                              const Problem& problem) {
  using enum kernels::LinePanels::Result;
  return {lines_of(dense, axis), element_of(dense.dtype()), inputs,
          problem.accumulates(0) ? added : written, problem.threads()};
}

}  // namespace opweave::cpu
