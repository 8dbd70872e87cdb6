#pragma once

#include "kernels/common/recurrent.hpp"

/// What runs between the matmuls of a sweep over time (see backends/common/rnn/sweeps.hpp): the
/// arguments of each device's cell kernels, and the jobs (see jobs/items.hpp) that move rows. An
/// item is one element. All arrays are row-major f32.
namespace opweave::kernels {

/// One direction of one layer. In arrays that have both directions, pointers are at the first
/// hidden unit of this direction.
struct Sweep {
  /// Whether a step, which may lie outside all of them, is within a sequence's length.
  OW_HOST_DEVICE bool takes_part(std::int64_t sequence, std::int64_t step) const {
    return step >= 0 && step < layers.steps && layers.time_of(direction, step) < lengths[sequence];
  }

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
  float* from_state;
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

struct BackwardSweep : Sweep {
  /// The pointers are at the sequence's first unit.
  OW_HOST_DEVICE CellGradientStep step_of(std::int64_t n, std::int64_t step) const {
    const RecurrentLayers& r = layers;
    const std::int64_t time = r.time_of(direction, step);
    const std::int64_t position = (time * r.batch) + n;
    const std::int64_t before = r.time_before(direction, time, lengths[n]);
    const float* const states = trace + (r.state_plane() * r.plane());
    return {
        trace + (position * r.width()),
        before >= 0 ? states + (((before * r.batch) + n) * r.width()) : moved(initial, n * r.units),
        peepholes,
        grad + (position * r.width()),
        from_weights + (n * r.units),
        grad_hidden + (n * r.units),
        grad_cell + (n * r.units),
        slots + (position * r.slots() * r.units)};
  }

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

struct SelectRows {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const RecurrentLayers& r = sweep.layers;
    const std::int64_t position = i / rows.columns;
    const std::int64_t n = position % r.batch;
    const std::int64_t length = sweep.lengths[n];
    std::int64_t time = position / r.batch;
    const float* row = nullptr;
    if (time < length) {
      if (rows.shifts) time = r.time_before(sweep.direction, time, length);
      row = time >= 0 ? rows.from + (((time * r.batch) + n) * rows.stride)
                      : moved(rows.initial, n * rows.columns);
    }
    to[i] = row != nullptr ? row[i % rows.columns] : 0;
  }

  Sweep sweep;
  RowSelection rows;
  /// [steps, batch, columns]. It may be `rows.from`, unless `rows.shifts` is set.
  float* to;
};

struct CopyOrZero {
  OW_HOST_DEVICE void operator()(std::int64_t i) const { to[i] = from != nullptr ? from[i] : 0; }

  /// Null for zeros.
  const float* from;
  float* to;
};

/// After a step's projection has been written to `result`: keeps it as the state of the sequences
/// that took part, and zeroes it for the others.
struct KeepProjected {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const std::int64_t size = sweep.layers.hidden_size;
    float& value = result[(i / size * size * sweep.layers.directions) + (i % size)];
    if (sweep.takes_part(i / size, step)) {
      state[i] = value;
    } else {
      value = 0;
    }
  }

  Sweep sweep;
  std::int64_t step;
  /// At the step's time.
  float* result;
  float* state;
};

/// Sums what reaches a step's projected state: from the layer's result, and from the step after it
/// or the last state. For the step -1, that leaves the initial state's gradient in `carried`.
struct SumProjectedGradient {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const std::int64_t size = sweep.layers.hidden_size;
    if (sweep.takes_part(i / size, step + 1)) carried[i] = from_weights[i];
    if (step < 0) return;
    const std::int64_t at = (i / size * size * sweep.layers.directions) + (i % size);
    total[i] = sweep.takes_part(i / size, step) ? grad[at] + carried[i] : 0;
  }

  Sweep sweep;
  std::int64_t step;
  const float* from_weights;
  float* carried;
  /// Both are at the step's time.
  const float* grad;
  float* total;
};

}  // namespace opweave::kernels
