#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

/// What every device's recurrent kernels share. opweave/ops/recurrent.hpp has the formulas and the
/// shapes, and recurrent_cells.inc applies them.
namespace opweave::kernels {

enum class Cell : std::uint8_t { rnn, gru, gru_reset_first, lstm };
enum class CellActivation : std::uint8_t { sigmoid, tanh, relu };

/// The sizes and options of a stack of recurrent layers. The trace is what a forward pass saves for
/// the backward one: for each layer, `planes` arrays of the result's shape.
struct RecurrentLayers {
  /// The units of a layer's directions together.
  OW_HOST_DEVICE std::int64_t width() const { return directions * units; }
  OW_HOST_DEVICE std::int64_t positions() const { return steps * batch; }
  /// The size of a layer's result for one time step of one sequence.
  std::int64_t result_width() const { return directions * hidden_size; }
  /// The size of a plane of the trace, and without a projection that of a layer's result.
  OW_HOST_DEVICE std::int64_t plane() const { return positions() * width(); }
  std::int64_t inputs_of(std::int64_t layer) const {
    return layer == 0 ? input_size : result_width();
  }

  OW_HOST_DEVICE bool is_reversed(std::int64_t direction) const {
    return reverse || direction == 1;
  }
  /// The time that a direction is at in a step. Sequences that do not reach it sit that step out.
  OW_HOST_DEVICE std::int64_t time_of(std::int64_t direction, std::int64_t step) const {
    return is_reversed(direction) ? steps - 1 - step : step;
  }
  /// The time of a sequence's step before that at `time`, or -1 if there is none.
  OW_HOST_DEVICE std::int64_t time_before(std::int64_t direction, std::int64_t time,
                                          std::int64_t length) const {
    if (!is_reversed(direction)) return time - 1;
    return time + 1 < length ? time + 1 : -1;
  }

  /// The plane of the trace that CellGradientStep::before points into.
  OW_HOST_DEVICE std::int64_t state_plane() const { return cell == Cell::lstm ? planes - 1 : 0; }
  /// The gates whose recurrent weights multiply the hidden state itself. They come first.
  std::int64_t direct_gates() const { return cell == Cell::gru_reset_first ? 2 : gates; }

  // The number of slots. A backward step stores its gradients in rows of `units` floats, called
  // slots. The first hold the gradients of the gates' sums. After them, a GRU has the gradient of
  // `q`, if `q` is the result of a matmul, and an LSTM has the terms of its peepholes' gradients.
  OW_HOST_DEVICE std::int64_t slots() const {
    return gates + (cell == Cell::gru ? 1 : has_peepholes ? 3 : 0);
  }
  static constexpr int kMostSlots = 7;
  /// The slot that has the gradient of a gate's matmul with the recurrent weights.
  std::int64_t recurrent_slot(std::int64_t gate) const {
    return cell == Cell::gru && gate == 2 ? 3 : gate;
  }

  Cell cell;
  CellActivation activation;
  CellActivation gate_activation;
  CellActivation cell_activation;
  bool reverse;
  bool has_peepholes;
  bool clips;
  float clip;
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t input_size;
  std::int64_t units;
  std::int64_t layers;
  std::int64_t directions;
  std::int64_t gates;
  std::int64_t planes;
  bool projects;
  /// It is `units` without a projection.
  std::int64_t hidden_size;
};

/// The length of each sequence of a batch, as the caller gave it.
struct SequenceLengths {
  OW_HOST_DEVICE std::int64_t given(std::int64_t sequence) const {
    if (data == nullptr) return steps;
    return element == Element::i32 ? static_cast<const std::int32_t*>(data)[sequence]
                                   : static_cast<const std::int64_t*>(data)[sequence];
  }
  OW_HOST_DEVICE bool is_valid(std::int64_t length) const { return length >= 0 && length <= steps; }
  /// Gives 0 for an invalid length, because the replay of a captured CUDA graph cannot stop for the
  /// check, and runs on with it.
  OW_HOST_DEVICE std::int64_t operator[](std::int64_t sequence) const {
    const std::int64_t length = given(sequence);
    return is_valid(length) ? length : 0;
  }

  /// Null if every sequence has all the steps.
  const void* data;
  Element element;
  std::int64_t steps;
};

/// The operands or their gradients. Null stands for one that is absent or skipped.
template <class T>
struct RecurrentOperands {
  T *x, *weights, *recurrent_weights, *later_weights, *bias, *recurrent_bias, *hidden, *cell,
      *peepholes, *projection;
};

struct RecurrentData {
  RecurrentOperands<const float> in;
  SequenceLengths lengths;
  float *result, *last_hidden, *last_cell, *trace;
};

struct RecurrentGradientData {
  RecurrentOperands<const float> in;
  SequenceLengths lengths;
  const float *grad, *trace, *grad_last_hidden, *grad_last_cell;
  RecurrentOperands<float> out;
};

/// `data + offset`, or null if `data` is.
template <class T>
OW_HOST_DEVICE T* moved(T* data, std::int64_t offset) {
  return data != nullptr ? data + offset : nullptr;
}

/// One step of one sequence. All pointers are at the same unit.
struct CellStep {
  /// The results of each gate's matmuls with the layer's input and with the state, biases included.
  const float* from_input;
  const float* from_state;
  std::int64_t gate_stride;
  /// The hidden state before the step.
  const float* before;
  /// An LSTM's cell state, which is updated, or the place for `q` of a GRU that resets first.
  float* cell;
  /// May be null.
  const float* peepholes;
  float* hidden;
  /// Points into the trace's first plane. May be null.
  float* trace;
};

/// As CellStep, for the backward pass.
struct CellGradientStep {
  /// Points into the trace's first plane.
  const float* trace;
  /// The cell state before the step for an LSTM, and otherwise the hidden one. Null for zeros.
  const float* before;
  const float* peepholes;
  /// The gradient of the layer's result.
  const float* grad;
  /// Only for a GRU that resets first.
  const float* grad_q;
  /// The gradients of the states after the step become those of the states before it, except for
  /// what comes by way of the recurrent weights.
  float* grad_hidden;
  float* grad_cell;
  float* slots;
};

}  // namespace opweave::kernels
