#pragma once

#include <cstring>

#include "kernels/common/optimizer.hpp"
#include "kernels/cpu/elementwise/row_functions.hpp"

/// Optimizers' steps as functions of f32 rows: the new parameter and state, then the parameter, the
/// gradient and the state.
namespace opweave::kernels {

RowFunction sgd_row_function(bool has_buffer);
RowFunction adamw_row_function();

/// A step travels through a Map as the bytes of its scalars.
template <class Step>
Scalars as_scalars(const Step& step) {
  static_assert(sizeof(Step) <= sizeof(Scalars));
  Scalars scalars = {};
  std::memcpy(scalars.data(), &step, sizeof step);
  return scalars;
}

}  // namespace opweave::kernels
