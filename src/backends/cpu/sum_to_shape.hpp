#pragma once

#include <optional>

#include "backends/cpu/totals.hpp"
#include "kernels/cpu/map.hpp"

namespace opweave::cpu {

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
