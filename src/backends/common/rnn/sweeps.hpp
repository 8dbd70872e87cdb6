#pragma once

#include <functional>

#include "backends/common/rnn/recurrent.hpp"
#include "backends/common/workspace.hpp"
#include "kernels/common/recurrent_sweep.hpp"

/// Recurrent layers from matmuls and cell kernels, one direction of one layer at a time: one matmul
/// with the inputs of all time steps, and then for each step a matmul with the state and an
/// elementwise pass. Everything is f32 in memory, so the dispatcher widens half types, and does so
/// once for frozen weights. A GPU runs all recurrent operators this way, and the CPU
/// `projected_lstm`.
namespace opweave::sweeps {

using kernels::Cell;
using kernels::moved;
using kernels::RecurrentLayers;
using Run = std::function<void(const Arguments&)>;

/// A matmul's operand: `count` lines that lie `stride` apart, and whose elements along K lie
/// `term_stride` apart.
struct Lines {
  std::int64_t count;
  std::int64_t stride;
  std::int64_t term_stride = 1;
};

/// `result[j][i] = the sum over k of left[i][k] * right[j][k]`.
struct MatmulShape {
  Lines left;
  Lines right;
  std::int64_t terms;
  std::int64_t result_stride;
  bool accumulates = false;
};

/// Each address lies a multiple of the greatest common divisor of the layers' `units` and
/// `hidden_size` floats into an operand or a WorkspacePart.
using Matmul =
    std::function<void(const Arguments&, const float* left, const float* right, float* result)>;
/// Plans a matmul, and adds to the plan the workspace that it needs.
using MatmulPlanner = std::function<Matmul(Plan&, const MatmulShape&)>;

/// What a backend supplies. kernels/cuda/rnn/recurrent.hpp describes the cell kernels.
struct Kernels {
  template <class Sweep>
  using Cells = std::function<void(const Arguments&, const Sweep&, std::int64_t step)>;
  template <class Job>
  using Runner = std::function<void(const Arguments&, const Job&, std::int64_t items)>;

  /// Runs the jobs on a backend's `Items`. The cell kernels are still to be set.
  template <class Items>
  explicit Kernels(const Items& items) {
    const auto run = [items](const Arguments& a, const auto& job, std::int64_t count) {
      items.run(a, job, count, 4);
    };
    select_rows = run;
    copy_or_zero = run;
    keep_projected = run;
    sum_projected_gradient = run;
  }

  Runner<kernels::SelectRows> select_rows;
  Runner<kernels::CopyOrZero> copy_or_zero;
  Runner<kernels::KeepProjected> keep_projected;
  Runner<kernels::SumProjectedGradient> sum_projected_gradient;
  Cells<kernels::ForwardSweep> forward_cells;
  Cells<kernels::BackwardSweep> backward_cells;
  /// Only a GRU that resets first needs these.
  Cells<kernels::ForwardSweep> reset_states;
  Cells<kernels::BackwardSweep> backward_through_resets;
};

Run plan_forward(const Problem& problem, Plan& plan, const Kernels& kernels,
                 const MatmulPlanner& plan_matmul);
Run plan_backward(const Problem& problem, Plan& plan, const Kernels& kernels,
                  const MatmulPlanner& plan_matmul, Mapper mapper);

/// Calls `make(size)` with the first layer's input size, and with that of the later layers if there
/// are any.
template <class Make>
std::vector<Matmul> for_each_input_size(const RecurrentLayers& r, const Make& make) {
  std::vector<Matmul> matmuls = {make(r.input_size)};
  if (r.layers > 1) matmuls.push_back(make(r.result_width()));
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
          .weights = layer == 0 ? moved(all.weights, direction * rows * r.input_size)
                                : moved(all.later_weights,
                                        (pair - r.directions) * rows * r.result_width()),
          .recurrent_weights = moved(all.recurrent_weights, pair * rows * r.hidden_size),
          .later_weights = nullptr,
          .bias = moved(all.bias, pair * rows),
          .recurrent_bias = moved(all.recurrent_bias, pair * rows),
          .hidden = moved(all.hidden, pair * r.batch * r.hidden_size),
          .cell = moved(all.cell, pair * r.batch * r.units),
          .peepholes = moved(all.peepholes, pair * 3 * r.units),
          .projection = moved(all.projection, pair * r.hidden_size * r.units)};
}

}  // namespace opweave::sweeps
