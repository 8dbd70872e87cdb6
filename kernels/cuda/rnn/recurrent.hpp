#pragma once

#include "kernels/common/recurrent.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// The passes between the matmuls of recurrent layers. All arrays are row-major f32.
namespace opweave::kernels::cuda {

/// Reports the first length that is not valid. `workspace` has `fold_workspace(batch)` bytes.
void check_lengths(const SequenceLengths& lengths, std::int64_t batch, const ErrorReport& report,
                   void* workspace, StreamHandle stream);

/// One direction of one layer. In arrays that have both directions, pointers are at the first
/// hidden unit of this direction.
struct Sweep {
  RecurrentLayers layers;
  SequenceLengths lengths;
  std::int64_t direction;
  /// May be null.
  const float* peepholes;
};

struct ForwardSweep : Sweep {
  /// The gates' matmuls with the input, as [steps, batch, gates, units], and with the state, as
  /// [batch, gates, units].
  const float* from_input;
  const float* from_state;
  /// What is added to each of those, as [gates, units]. Either may be null.
  const float* bias;
  const float* recurrent_bias;
  /// The states that the previous step left, as [batch, units]. `cell` is as in CellStep.
  float* hidden;
  float* cell;
  float* result;
  /// The values saved for the backward pass, at the layer's first plane. May be null.
  float* trace;
};

/// For a GRU that resets first: multiplies the hidden state by the reset gate, into `cell`.
void reset_states(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream);
/// Runs one time step of the cells. Sequences that are too short for it get zeros as their result.
void forward_cells(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream);

struct BackwardSweep : Sweep {
  const float* trace;
  /// [batch, units]: the initial cell state of an LSTM, and otherwise the hidden one. May be null.
  const float* initial;
  const float* grad;
  /// [batch, units]: the latest matmul of `slots` with the recurrent weights.
  const float* from_weights;
  /// [batch, units].
  float* grad_hidden;
  float* grad_cell;
  /// The gradients of the gates' sums and the like (see RecurrentLayers::slots), as [steps, batch,
  /// slots, units], with zeros past a sequence's end.
  float* slots;
};

/// Runs one time step of the cells' gradients. First it adds `from_weights` to `grad_hidden` for
/// the sequences that took part in the step after this one. For the step -1, that is all that it
/// does.
void backward_cells(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream);
void backward_through_resets(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream);

/// Selects a row for each time and sequence, with zeros past a sequence's end.
struct RowSelection {
  const float* from;
  std::int64_t stride;
  std::int64_t columns;
  /// Takes the row of the step before, or for a sequence's first step that of `initial`.
  bool shifts = false;
  /// [batch, columns], or null for zeros.
  const float* initial = nullptr;
};

/// `to` is [steps, batch, columns]. It may be `rows.from`, unless `rows.shifts` is set.
void select_rows(const Sweep& sweep, const RowSelection& rows, float* to, StreamHandle stream);

/// `from` may be null for zeros.
void copy_or_zero(const float* from, std::int64_t count, float* to, StreamHandle stream);

}  // namespace opweave::kernels::cuda
