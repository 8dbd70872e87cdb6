#pragma once

#include <array>

#include "opweave/extend/problem.hpp"
#include "opweave/ops/recurrent.hpp"

namespace opweave {

/// A problem of `rnn`, `gru`, `lstm`, `projected_lstm` or the backward of one.
struct Recurrence {
  enum class Cell : std::uint8_t { rnn, gru, gru_reset_first, lstm };
  /// Up to `projection`, in the order of the forward inputs and of the backward outputs.
  enum Operand : std::uint8_t {
    x,
    weights,
    recurrent_weights,
    later_weights,
    bias,
    recurrent_bias,
    hidden,
    cell,
    peepholes,
    projection,
    lengths,
    grad,
    trace,
    grad_last_hidden,
    grad_last_cell,
  };
  static constexpr int kOperands = grad_last_cell + 1;

  bool has(Operand operand) const { return inputs[operand] >= 0; }
  std::int64_t gates() const { return kind == Cell::lstm ? 4 : kind == Cell::rnn ? 1 : 3; }
  /// The planes of the trace, which the forward pass saves for the backward: the hidden state, each
  /// gate's sum, and one more for a GRU or an LSTM.
  std::int64_t planes() const { return gates() + (kind == Cell::rnn ? 1 : 2); }
  /// Throws for the length of a sequence that is not from 0 to `steps`.
  [[noreturn]] void reject(std::int64_t length, std::int64_t sequence) const;

  const OpDef* op = nullptr;
  bool is_backward = false;
  Cell kind = Cell::rnn;
  /// The options of any of the operators, with defaults for those that it lacks.
  LstmOptions options;
  /// Each operand's number among the inputs, or -1 if the call has none.
  std::array<int, kOperands> inputs = {};
  std::int64_t steps = 0;
  std::int64_t batch = 0;
  std::int64_t input_size = 0;
  std::int64_t units = 0;
  /// The size of a hidden state, which is `units` without a projection.
  std::int64_t hidden_size = 0;
  std::int64_t layers = 0;
  std::int64_t directions = 0;
};

/// The problem's inputs must have been checked.
Recurrence recurrence_of(const Problem& problem);

}  // namespace opweave
