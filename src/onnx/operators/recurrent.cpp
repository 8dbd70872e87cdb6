// RNN, GRU and LSTM. A node is one layer. Its weights are rearranged here into opweave's gate
// order, and the engine folds that work away when they are constants.

#include "opweave/ops/recurrent.hpp"

#include <algorithm>
#include <cctype>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::onnx {
namespace {

constexpr auto kSigmoid = RecurrentActivation::sigmoid;
constexpr auto kTanh = RecurrentActivation::tanh;

enum Input : std::uint8_t { kX, kW, kR, kBias, kLengths, kHidden, kCell, kPeepholes };

/// Where each of our gates comes from among ONNX's.
struct GateSource {
  std::int64_t gate;
  bool negated = false;
};
using GateOrder = std::vector<GateSource>;

class Layer {
 public:
  /// The weights are ONNX's W and R.
  Layer(const Call& c, const Array& weights, const Array& recurrent, const GateOrder& order)
      : c_(c),
        direction_(c.choice("direction", {"forward", "reverse", "bidirectional"})),
        is_batch_first_(c.flag("layout")),
        units_(bounded("hidden_size", c.integer("hidden_size", recurrent.shape().back()), 1)) {
    const std::int64_t rows = std::ssize(order) * units_;
    expect_shape(kW, weights, {directions(), rows, sizes_of(x()).back().fix()});
    expect_shape(kR, recurrent, {directions(), rows, units_});
    parameters.weights = by_gates(weights, order);
    parameters.recurrent_weights = unsqueezed(by_gates(recurrent, order), 0);
    if (!c.has(kBias)) return;
    expect_shape(kBias, c[kBias], {directions(), 2 * rows});
    parameters.bias = unsqueezed(by_gates(c[kBias].slice(1, {0, rows}), order), 0);
    parameters.recurrent_bias = unsqueezed(by_gates(c[kBias].slice(1, {rows}), order), 0);
  }

  void add_peepholes(const GateOrder& order) {
    if (!c_.has(kPeepholes)) return;
    expect_shape(kPeepholes, c_[kPeepholes], {directions(), 3 * units_});
    parameters.peepholes = unsqueezed(by_gates(c_[kPeepholes], order), 0);
  }

  Array x() const { return time_first(c_.ranked(kX, 3, 3)); }
  Array state(Input input) const {
    return c_.has(input) ? time_first(c_.ranked(input, 3, 3)) : Array();
  }
  bool is_reversed() const { return direction_ == 1; }
  std::optional<double> clip() const { return c_.find<double>("clip"); }

  Results outputs(const RecurrentResults<Array>& results) const {
    const Sizes shape = sizes_of(results.result);
    const Array y = reshape(results.result, {shape[0], shape[1], directions(), units_});
    Results all = {y.permute(is_batch_first_ ? Dims{1, 0, 2, 3} : Dims{0, 2, 1, 3}),
                   time_first(results.last.hidden)};
    if (results.last.cell) all.push_back(time_first(results.last.cell));
    return all;
  }

  RecurrentParameters<Array> parameters;

 private:
  static void expect_shape(int input, const Array& array, const Shape& shape) {
    if (array.shape() != shape)
      fail(ErrorCode::shape, "input ", input, " has shape ", array.shape(), ", expected ", shape);
  }

  std::int64_t directions() const { return direction_ == 2 ? 2 : 1; }
  /// Swaps the batch and time axes if the node is batch first. This converts in either direction.
  Array time_first(const Array& array) const {
    return is_batch_first_ ? array.transpose(0, 1) : array;
  }

  /// From [directions, gates * units, ...] to [directions, gates, units, ...].
  Array by_gates(const Array& array, const GateOrder& order) const {
    Results gates;
    for (const auto& [gate, negated] : order) {
      const Array rows = array.slice(1, {gate * units_, (gate + 1) * units_});
      gates.push_back(negated ? neg(rows) : rows);
    }
    return stacked(gates, 1);
  }

  const Call& c_;
  int direction_;
  bool is_batch_first_;
  std::int64_t units_;
};

RecurrentActivation activation_named(const std::string& name) {
  std::string lower = name;
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto names = choices(RecurrentActivation{});
  const auto found = std::ranges::find(names, lower);
  if (found == names.end())
    fail(ErrorCode::unsupported, "the activation '", name,
         "' is not supported, expected Sigmoid, Tanh or Relu");
  return static_cast<RecurrentActivation>(found - names.begin());
}

/// The activations of one direction. Both directions must have the same ones.
std::vector<RecurrentActivation> activations_of(const Call& c,
                                                std::vector<RecurrentActivation> usual) {
  const auto names = c.find<std::vector<std::string>>("activations");
  if (!names) return usual;
  if (names->size() != 2 * usual.size()) expect_count("activations", names->size(), usual.size());
  for (std::size_t i = 0; i < names->size(); ++i) {
    const RecurrentActivation activation = activation_named((*names)[i]);
    if (i < usual.size()) usual[i] = activation;
    if (activation != usual[i % usual.size()])
      refuse("giving the two directions different activations");
  }
  return usual;
}

Results plain_rnn(const Call& c) {
  const Layer layer(c, c[kW], c.ranked(kR, 3, 3), {{0}});
  return layer.outputs(rnn(layer.x(), layer.parameters, {layer.state(kHidden)},
                           c.optional(kLengths),
                           {layer.is_reversed(), layer.clip(), activations_of(c, {kTanh})[0]}));
}

Results gated_units(const Call& c) {
  const Layer layer(c, c[kW], c.ranked(kR, 3, 3), {{1}, {0}, {2}});
  const auto activations = activations_of(c, {kSigmoid, kTanh});
  return layer.outputs(gru(layer.x(), layer.parameters, {layer.state(kHidden)},
                           c.optional(kLengths),
                           {layer.is_reversed(), layer.clip(), activations[1], activations[0],
                            c.flag("linear_before_reset")}));
}

Results lstm_with(const Call& c, const Array& weights, const Array& recurrent) {
  const auto activations = activations_of(c, {kSigmoid, kTanh, kTanh});
  // A coupled forget gate is 1 - sigmoid(sum) of the input gate's sum, and that is sigmoid(-sum).
  const bool is_coupled = c.flag("input_forget");
  if (is_coupled && activations[0] != kSigmoid)
    refuse("input_forget with gates other than Sigmoid");
  const GateSource forget = is_coupled ? GateSource{0, true} : GateSource{2};
  Layer layer(c, weights, recurrent, {{0}, forget, {3}, {1}});
  layer.add_peepholes({{0}, forget, {1}});
  return layer.outputs(lstm(
      layer.x(), layer.parameters, {layer.state(kHidden), layer.state(kCell)}, c.optional(kLengths),
      {layer.is_reversed(), layer.clip(), activations[1], activations[0], activations[2]}));
}

Results long_short_term_memory(const Call& c) { return lstm_with(c, c[kW], c.ranked(kR, 3, 3)); }

/// ONNX Runtime's LSTM with 8-bit weights [directions, columns, 4 * units]. Their scales and zero
/// points are for each direction or each row. The weights are dequantized, and the states and the
/// input stay in floating point.
Results quantized_lstm(const Call& c) {
  const auto weights = [&](int input, int scale) {
    const auto for_rows = [&](int i) {
      const Array& given = c.ranked(i, 1, 2);
      return unsqueezed(as(given.rank() == 1 ? unsqueezed(given, 1) : given, DType::f32), 2);
    };
    const Array whole = as(c.ranked(input, 3, 3), DType::f32).transpose();
    return mul(sub(whole, for_rows(scale + 1)), for_rows(scale));
  };
  return lstm_with(c, weights(kW, kPeepholes + 1), weights(kR, kPeepholes + 3));
}

}  // namespace

Converters recurrent_operators() {
  return {{"GRU", gated_units},
          {"LSTM", long_short_term_memory},
          {"RNN", plain_rnn},
          {"com.microsoft.DynamicQuantizeLSTM", quantized_lstm}};
}

}  // namespace opweave::onnx
