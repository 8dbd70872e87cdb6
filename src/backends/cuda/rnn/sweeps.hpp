#pragma once

#include "backends/common/rnn/recurrent.hpp"
#include "backends/cuda/rnn/recurrent.hpp"
#include "core/checked.hpp"
#include "kernels/cuda/rnn/recurrent.hpp"

/// The forward and backward passes over all layers and steps, and what the two share.
namespace opweave::cuda::rnn {

using kernels::Cell;
using kernels::moved;
using kernels::RecurrentLayers;
using kernels::cuda::copy_or_zero;
using kernels::cuda::StreamHandle;
using Run = std::function<void(const Arguments&)>;

Run plan_forward(const Problem& problem, Plan& plan, const MatmulPlanner& plan_matmul);
Run plan_backward(const Problem& problem, Plan& plan, const MatmulPlanner& plan_matmul);

inline WorkspacePart floats(Plan& plan, std::int64_t count) {
  return {plan, checked_mul(count, size_of(DType::f32))};
}

/// Calls `make(size)` with the first layer's input size, and with that of the later layers if there
/// are any.
template <class Make>
std::vector<Matmul> for_each_input_size(const RecurrentLayers& r, const Make& make) {
  std::vector<Matmul> matmuls = {make(r.input_size)};
  if (r.layers > 1) matmuls.push_back(make(r.width()));
  return matmuls;
}

/// The slices of the parameters and states, or of their gradients, that belong to one direction of
/// one layer. The input weights are returned in `weights` for later layers too.
template <class T>
kernels::RecurrentOperands<T> part_of(const RecurrentLayers& r,
                                      const kernels::RecurrentOperands<T>& all, std::int64_t layer,
                                      std::int64_t direction) {
  const std::int64_t pair = (layer * r.directions) + direction;
  const std::int64_t rows = r.gates * r.units;
  return {.x = nullptr,
          .weights = layer == 0
                         ? moved(all.weights, direction * rows * r.input_size)
                         : moved(all.later_weights, (pair - r.directions) * rows * r.width()),
          .recurrent_weights = moved(all.recurrent_weights, pair * rows * r.units),
          .later_weights = nullptr,
          .bias = moved(all.bias, pair * rows),
          .recurrent_bias = moved(all.recurrent_bias, pair * rows),
          .hidden = moved(all.hidden, pair * r.batch * r.units),
          .cell = moved(all.cell, pair * r.batch * r.units),
          .peepholes = moved(all.peepholes, pair * 3 * r.units)};
}

}  // namespace opweave::cuda::rnn
