#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "backends/common/layouts.hpp"
#include "ops/norm/normalization.hpp"

/// The layouts in which every backend's own norms take their operands.
namespace opweave {

struct NormLayouts {
  Descriptor data;
  Descriptor parameter;
  Descriptor statistic;
  /// For layer and RMS norm: the stride between the elements that share their statistics.
  std::int64_t spacing = 1;
};

/// For batch, group and instance norm. Parameters and statistics are row-major.
NormLayouts layouts_by_channel(const Normalization& n, const Descriptor& data);
/// For layer and RMS norm. Parameters and statistics follow the order of x's axes in memory.
NormLayouts layouts_by_position(const Problem& problem, const Normalization& n);

/// A plan in which the first output and the inputs up to x have the layout `data`. That output
/// accumulates, and may overwrite them.
Plan plan_over(const Problem& problem, int x, const Descriptor& data);
/// As `plan_over`, with the parameters and statistics too.
Plan norm_plan(const Problem& problem, const Normalization& n, const NormLayouts& layouts);

/// `x + residual` as a pass of its own, for a kernel that does not add them itself.
class ResidualSum {
 public:
  /// `plan` is from `norm_plan`. The pass reads x and the residual in any layouts, and writes in
  /// the layout that the plan had for x. If the sum is no output, it gets a part of the workspace.
  ResidualSum(Mapper mapper, const Problem& problem, const Normalization& n, Plan& plan);

  /// Gives the address of the sum.
  const void* run(const Arguments& arguments) const;

 private:
  int x_;
  int residual_;
  MapPass add_;
  std::optional<std::int64_t> offset_;
};

/// Whether a kernel reads input `i`, a parameter or statistic. A backward does not read the bias.
bool reads_small_input(const Problem& problem, const Normalization& n, int i);
/// Whether the call writes running statistics or the gradient of a parameter.
bool has_totals(const Problem& problem);

}  // namespace opweave
