#pragma once

#include <functional>
#include <optional>

#include "backends/cpu/onednn/primitive.hpp"

namespace opweave::onednn {

/// Describes a primitive with these attributes.
using Describe = std::function<dnnl::primitive_desc(const dnnl::primitive_attr&)>;

/// A convolution or matmul primitive, result = f(source, weights, bias). Those three are the
/// operator's first inputs.
struct GemmPrimitive {
  Describe describe;
  /// Sets the plan's descriptors for the operator's own inputs and its output.
  std::function<void(const dnnl::primitive_desc&, Plan&)> set_layouts;
  /// The axis of the result along which a bias runs, counted from the back.
  int channel_axis_from_back = 0;
  /// Whether post-ops may read operands.
  bool reads_operands = true;
};

/// Plans the primitive with the problem's epilogue and accumulation. They become post-ops where
/// that keeps the library's contracts and costs no speed, and otherwise passes of ours.
Plan plan_fused(const Problem& problem, const GemmPrimitive& gemm);

/// `plain` with these post-ops, unless they change its layouts or push it to another, slower
/// implementation.
std::optional<dnnl::primitive_desc> with_post_ops(const Problem& problem, const Describe& describe,
                                                  const dnnl::primitive_desc& plain,
                                                  const dnnl::post_ops& steps);

/// Declines if the plan rounds a result to a half type ahead of more arithmetic: its accumulation,
/// a bias that is added in a pass, or the epilogue's steps after the first `fused`. The kernel that
/// computes in f32 then takes the problem.
void require_one_rounding(const Problem& problem, const Plan& plan, std::size_t fused = 0,
                          bool bias_pass = false);

}  // namespace opweave::onednn
