#pragma once

#include <cstring>

#include "kernels/common/optimizer.hpp"
#include "kernels/cpu/elementwise/row_functions.hpp"

/// Optimizer steps as functions of f32 rows. The rows are the outputs (the new parameter and state)
/// and then the inputs (the parameter, the gradient and the state).
namespace opweave::kernels {

RowFunction sgd_row_function(bool has_buffer);
RowFunction adamw_row_function();

/// Packs a step's hyperparameters into the Scalars that a Map passes to its row function.
template <class Step>
Scalars as_scalars(const Step& step) {
  static_assert(sizeof(Step) <= sizeof(Scalars));
  Scalars scalars = {};
  std::memcpy(scalars.data(), &step, sizeof step);
  return scalars;
}

}  // namespace opweave::kernels
