#pragma once

#include "backends/common/layouts.hpp"

namespace opweave {

/// A plan's operands as a backend's norm kernels take them. A `Source` is an address and an element
/// type, and a `Destination` also says whether it accumulates.
template <class Source, class Destination>
class NormOperands {
 public:
  explicit NormOperands(const Plan& plan) {
    const auto element = [](const Descriptor& d) { return element_of(d ? d.dtype() : DType::f32); };
    for (const Descriptor& input : plan.inputs) inputs_.push_back(element(input));
    for (const Plan::Result& output : plan.outputs)
      outputs_.push_back({nullptr, element(output.descriptor), output.accumulates});
  }

  /// An index of -1 gives an absent operand.
  Source input(const Arguments& a, int i) const {
    return i < 0 ? Source{} : Source{a.inputs[i], inputs_[i]};
  }
  /// An index that the operator does not have gives a skipped output.
  Destination output(const Arguments& a, int i) const {
    if (i < 0 || i >= output_count()) return {};
    return {a.outputs[i], outputs_[i].element, outputs_[i].accumulate};
  }
  int output_count() const { return static_cast<int>(outputs_.size()); }

 private:
  std::vector<kernels::Element> inputs_;
  std::vector<Destination> outputs_;
};

}  // namespace opweave
