#pragma once

#include <functional>

#include "backends/cpu/onednn/primitive.hpp"

namespace opweave::onednn {

/// A primitive of the form result = f(source, weights, bias), whose inputs are the operator's
/// first.
struct Product {
  /// Describes it with these attributes.
  std::function<dnnl::primitive_desc(const dnnl::primitive_attr&)> describe;
  /// Sets the plan's descriptors for the operator's own inputs and its output.
  std::function<void(const dnnl::primitive_desc&, Plan&)> set_layouts;
  /// The axis of the result along which a bias runs, counted from the back.
  int channel_axis_from_back = 0;
};

/// The product with the problem's epilogue and accumulation, as post-ops where they keep the
/// contracts and cost no speed, and otherwise as passes of ours.
Plan plan_fused(const Problem& problem, const Product& product);

}  // namespace opweave::onednn
