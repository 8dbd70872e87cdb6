#pragma once

#include "kernels/common/recurrent.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// The passes between the products of recurrent layers. All arrays are row-major f32.
namespace opweave::kernels::cuda {

/// Reports the first length that is not valid. `workspace` is that of a fold over the batch.
void check_lengths(const SequenceLengths& lengths, std::int64_t batch, const ErrorReport& report,
                   void* workspace, StreamHandle stream);

/// One direction of one layer. In arrays that have both directions, pointers are at its unit 0.
struct Sweep {
  RecurrentLayers layers;
  SequenceLengths lengths;
  std::int64_t direction;
  /// May be null.
  const float* peepholes;
};

struct ForwardSweep : Sweep {
  /// [steps, batch, gates, units] and [batch, gates, units].
  const float* from_input;
  const float* from_state;
  /// [batch, units], as the last step left them. `cell` is as in CellStep.
  float* hidden;
  float* cell;
  float* result;
  /// In the layer's first plane. May be null.
  float* trace;
};

void reset_states(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream);
/// Also writes the zeros of the sequences that do not take part.
void advance_cells(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream);

struct BackwardSweep : Sweep {
  const float* trace;
  /// [batch, units]: the initial cell state of an LSTM, and otherwise the hidden one. May be null.
  const float* initial;
  const float* grad;
  /// [batch, units]: the latest product of slots and recurrent weights.
  const float* from_weights;
  /// [batch, units].
  float* grad_hidden;
  float* grad_cell;
  /// [steps, batch, slots, units], with zeros past a sequence's end.
  float* slots;
};

/// First adds `from_weights` to `grad_hidden` for the sequences that took part in the step after
/// this one. For the step -1, that is all that it does.
void retreat_cells(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream);
void retreat_through_resets(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream);

/// Rows for each position, with zeros past a sequence's end.
struct RowSelection {
  const float* from;
  std::int64_t stride;
  std::int64_t columns;
  /// Takes the row of the step before, or for a sequence's first step that of `initial`.
  bool shifts = false;
  /// [batch, columns], or null for zeros.
  const float* initial = nullptr;
};

/// `to` is [steps, batch, columns]. It may be `rows.from`, unless that shifts.
void select_rows(const Sweep& sweep, const RowSelection& rows, float* to, StreamHandle stream);

/// `from` may be null for zeros.
void copy_or_zero(const float* from, std::int64_t count, float* to, StreamHandle stream);

}  // namespace opweave::kernels::cuda
