#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Recurrent layers: L of them, in D directions (1 or 2), with H units of G gates each, over N
/// sequences of at most T steps. The shape of `recurrent_weights` gives L, D and H.
///
/// `x` is [T, N, I], and the result is [T, N, D * H]: the last layer's hidden states, with the
/// forward direction's first. Each later layer reads such a result of the one before. For sequences
/// that come batch first, pass a transposed view.
///
/// `lengths` is [N], i32 or i64, from 0 to T. A sequence ends there: the rest of its `x` and `grad`
/// is ignored, and the rest of its result and of its gradient of `x` is zero. The reverse direction
/// starts at that end.
///
/// Below, a gate's *sum* is `weights * x + bias + recurrent_weights * h + recurrent_bias`, where
/// `h` is the hidden state before the step.
namespace opweave {

/// Gates are in PyTorch's order, so its matrices only need a reshape. All but the first two may be
/// left out. The biases and peepholes may be f32 when the weights have a half type.
template <class T>
struct RecurrentParameters {
  /// The input weights of the first layer: [D, G, H, I].
  T weights = {};
  /// [L, D, G, H, H].
  T recurrent_weights = {};
  /// The input weights of the later layers: [L - 1, D, G, H, D * H].
  T later_weights = {};
  /// `bias` and `recurrent_bias` are [L, D, G, H].
  T bias = {};
  T recurrent_bias = {};
  /// Only for an LSTM: [L, D, 3, H], for the input, forget and output gates.
  T peepholes = {};
  /// Only for `projected_lstm`: [L, D, P, H].
  T projection = {};
};

/// Both are [L * D, N, H]. One that is left out of a call's inputs is zero.
template <class T>
struct RecurrentState {
  T hidden = {};
  /// Only for an LSTM.
  T cell = {};
};

template <class T>
struct RecurrentResults {
  T result = {};
  /// The state after each sequence's own last step. For a length of 0, that is the initial state.
  RecurrentState<T> last = {};
};

template <class T>
struct TracedRecurrentResults {
  T result = {};
  RecurrentState<T> last = {};
  /// [L, planes, T, N, D * H], f32 for a half type, and zero past a sequence's end. The planes are
  /// the hidden states, each gate's pre-activation before `clip`, and then the cell states for
  /// `lstm`, or the candidate's term `q` for `gru` (see there).
  T trace = {};
};

/// There is a gradient for each operand that the call has. Skip the ones that are not needed.
template <class T>
struct RecurrentGradients {
  T x = {};
  RecurrentParameters<T> parameters = {};
  RecurrentState<T> initial = {};
};

enum class RecurrentActivation : std::uint8_t { sigmoid, tanh, relu };

std::span<const std::string_view> choices(RecurrentActivation);

struct RnnOptions {
  /// A unidirectional layer runs from the end to the start. Not for two directions.
  bool reverse = false;
  /// Bounds the magnitude of each gate's pre-activation.
  std::optional<double> clip = {};
  RecurrentActivation activation = RecurrentActivation::tanh;
};

/// An Elman RNN, with one gate: the next hidden state is the activation of its sum.
RecurrentResults<Array> rnn(const Array& x, const RecurrentParameters<Array>& parameters,
                            const RecurrentState<Array>& initial = {}, const Array& lengths = {},
                            const RnnOptions& options = {},
                            const RecurrentResults<Output>& out = {});

struct GruOptions {
  /// `reverse` and `clip` are as for `rnn`.
  bool reverse = false;
  std::optional<double> clip = {};
  /// The candidate's activation.
  RecurrentActivation activation = RecurrentActivation::tanh;
  RecurrentActivation gate_activation = RecurrentActivation::sigmoid;
  /// As in PyTorch. ONNX's default is false.
  bool linear_before_reset = true;
};

/// The gates are reset `r`, update `z` and the candidate `n`, and the next hidden state is
/// `n + z * (h - n)`. The recurrent part of the candidate's sum is `r * q`, where
/// `q = recurrent_weights * h + recurrent_bias`. Without `linear_before_reset` it is
/// `recurrent_weights * q + recurrent_bias`, where `q = r * h`.
RecurrentResults<Array> gru(const Array& x, const RecurrentParameters<Array>& parameters,
                            const RecurrentState<Array>& initial = {}, const Array& lengths = {},
                            const GruOptions& options = {},
                            const RecurrentResults<Output>& out = {});

struct LstmOptions {
  /// `reverse` and `clip` are as for `rnn`.
  bool reverse = false;
  std::optional<double> clip = {};
  /// The candidate's activation.
  RecurrentActivation activation = RecurrentActivation::tanh;
  RecurrentActivation gate_activation = RecurrentActivation::sigmoid;
  RecurrentActivation cell_activation = RecurrentActivation::tanh;
};

/// The gates are input `i`, forget `f`, the candidate `g` and output `o`. The next cell state is
/// `c' = f * c + i * g`, and the next hidden state `o * cell_activation(c')`. Peepholes add their
/// products with `c` to the sums of `i` and `f`, and with `c'` to that of `o`.
RecurrentResults<Array> lstm(const Array& x, const RecurrentParameters<Array>& parameters,
                             const RecurrentState<Array>& initial = {}, const Array& lengths = {},
                             const LstmOptions& options = {},
                             const RecurrentResults<Output>& out = {});

/// An LSTM whose next hidden state is `projection * (o * cell_activation(c'))`, as with PyTorch's
/// `proj_size`. Hidden states then have P elements: P replaces H in the result, in `hidden` and in
/// the last axis of `recurrent_weights` and of `later_weights`. The trace is that of `lstm`, and
/// holds the hidden states before their projection.
RecurrentResults<Array> projected_lstm(const Array& x, const RecurrentParameters<Array>& parameters,
                                       const RecurrentState<Array>& initial = {},
                                       const Array& lengths = {}, const LstmOptions& options = {},
                                       const RecurrentResults<Output>& out = {});

// The forward operators, which also give the trace that the backward operators need.

TracedRecurrentResults<Array> rnn_saving(const Array& x,
                                         const RecurrentParameters<Array>& parameters,
                                         const RecurrentState<Array>& initial = {},
                                         const Array& lengths = {}, const RnnOptions& options = {},
                                         const TracedRecurrentResults<Output>& out = {});
TracedRecurrentResults<Array> gru_saving(const Array& x,
                                         const RecurrentParameters<Array>& parameters,
                                         const RecurrentState<Array>& initial = {},
                                         const Array& lengths = {}, const GruOptions& options = {},
                                         const TracedRecurrentResults<Output>& out = {});
TracedRecurrentResults<Array> lstm_saving(const Array& x,
                                          const RecurrentParameters<Array>& parameters,
                                          const RecurrentState<Array>& initial = {},
                                          const Array& lengths = {},
                                          const LstmOptions& options = {},
                                          const TracedRecurrentResults<Output>& out = {});
TracedRecurrentResults<Array> projected_lstm_saving(const Array& x,
                                                    const RecurrentParameters<Array>& parameters,
                                                    const RecurrentState<Array>& initial = {},
                                                    const Array& lengths = {},
                                                    const LstmOptions& options = {},
                                                    const TracedRecurrentResults<Output>& out = {});

// The gradients, given those of the forward call's results, and its trace, operands and options.
// The gradient of a last state is zero if it is left out.

RecurrentGradients<Array> rnn_backward(const RecurrentResults<Array>& grad, const Array& trace,
                                       const Array& x, const RecurrentParameters<Array>& parameters,
                                       const RecurrentState<Array>& initial = {},
                                       const Array& lengths = {}, const RnnOptions& options = {},
                                       const RecurrentGradients<Output>& out = {});
RecurrentGradients<Array> gru_backward(const RecurrentResults<Array>& grad, const Array& trace,
                                       const Array& x, const RecurrentParameters<Array>& parameters,
                                       const RecurrentState<Array>& initial = {},
                                       const Array& lengths = {}, const GruOptions& options = {},
                                       const RecurrentGradients<Output>& out = {});
RecurrentGradients<Array> lstm_backward(const RecurrentResults<Array>& grad, const Array& trace,
                                        const Array& x,
                                        const RecurrentParameters<Array>& parameters,
                                        const RecurrentState<Array>& initial = {},
                                        const Array& lengths = {}, const LstmOptions& options = {},
                                        const RecurrentGradients<Output>& out = {});
RecurrentGradients<Array> projected_lstm_backward(const RecurrentResults<Array>& grad,
                                                  const Array& trace, const Array& x,
                                                  const RecurrentParameters<Array>& parameters,
                                                  const RecurrentState<Array>& initial = {},
                                                  const Array& lengths = {},
                                                  const LstmOptions& options = {},
                                                  const RecurrentGradients<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
