#pragma once

#include "kernels/cpu/reduce.hpp"
#include "opweave/descriptor.hpp"

namespace opweave::cpu {

/// One pass of a reduction, from a strided or blocked operand to f64 or i64 totals in workspace.
class Totals : public kernels::Reduce {
 public:
  /// `kept` is the shape of `x` with a size of 1 on the axes to reduce.
  Totals(kernels::Reducer reducer, const Descriptor& x, const Shape& kept, int threads);

  /// Dense and of the shape `kept`. It is the same for every reducer.
  const Descriptor& descriptor() const { return descriptor_; }

 private:
  Totals(kernels::Reducer reducer, const Descriptor& x, Descriptor totals, int threads);

  Descriptor descriptor_;
};

}  // namespace opweave::cpu
