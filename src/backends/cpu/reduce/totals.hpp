#pragma once

#include <optional>

#include "kernels/cpu/elementwise/map.hpp"
#include "kernels/cpu/reduce/reduce.hpp"
#include "opweave/descriptor.hpp"

namespace opweave::cpu {

/// One pass of a reduction, from a strided or blocked operand to f64 or i64 totals in workspace.
class Totals : public kernels::Reduce {
 public:
  /// `kept` is the shape of `x` with a size of 1 on the axes to reduce.
  Totals(kernels::Reducer reducer, const Descriptor& x, const Shape& kept, int threads);

  /// The layout of the totals: dense, of the shape `kept`, and the same for every reducer.
  const Descriptor& descriptor() const { return descriptor_; }

 private:
  Totals(kernels::Reducer reducer, const Descriptor& x, Descriptor totals, int threads);

  Descriptor descriptor_;
};

/// Sums `from` over the axes along which `to` broadcasts to it: the gradient of a broadcast
/// operand or of a bias. Both are strided or blocked, and their floating dtypes may differ.
/// Equal shapes make it a copy, and an empty `from` gives zeros.
class SumToShape {
 public:
  SumToShape(const Descriptor& from, const Descriptor& to, bool accumulate, int threads);

  /// In bytes, and a multiple of 64.
  std::int64_t workspace() const { return sums_ ? sums_->bytes() : 0; }
  /// `from` and `workspace` are aligned to their elements, which for the workspace are 8 bytes.
  void run(const void* from, void* to, void* workspace) const;

 private:
  std::optional<Totals> sums_;
  kernels::Map store_;
};

}  // namespace opweave::cpu
