#pragma once

#include "backends/common/lowbit/format.hpp"
#include "kernels/cpu/lowbit/panels.hpp"

namespace opweave::cpu {

/// How a plan reads a low-bit matrix: its codes, its scales at input 2 and its zero points at
/// input 3.
class LowBitOperands {
 public:
  /// Sets the layouts of those inputs in the plan: panels if `packed`, and otherwise row-major.
  LowBitOperands(const Problem& problem, Plan& plan, int codes, bool packed);

  const kernels::PanelLayout& layout() const { return layout_; }
  kernels::LowBitPanels bind(const Arguments& arguments) const;

 private:
  int codes_;
  kernels::PanelLayout layout_;
  kernels::Element scale_element_;
  kernels::Element zero_point_element_;
};

}  // namespace opweave::cpu
