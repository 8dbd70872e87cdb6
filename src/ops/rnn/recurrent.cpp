#include "ops/rnn/recurrent.hpp"

#include <algorithm>

#include "ops/define.hpp"

namespace opweave {
namespace {

using R = Recurrence;

constexpr std::string_view kOperandNames[R::kOperands] = {"x",
                                                          "weights",
                                                          "recurrent_weights",
                                                          "later_weights",
                                                          "bias",
                                                          "recurrent_bias",
                                                          "hidden",
                                                          "cell",
                                                          "peepholes",
                                                          "projection",
                                                          "lengths",
                                                          "grad",
                                                          "trace",
                                                          "grad_last_hidden",
                                                          "grad_last_cell"};

/// The Recurrence without its sizes, which can be read only once the inputs are checked.
Recurrence without_sizes(const Problem& p) {
  Recurrence r;
  r.op = p.op;
  r.is_backward = p.op->name.ends_with("_backward");
  for (int operand = 0; operand < R::kOperands; ++operand) {
    const auto found = std::ranges::find(p.op->inputs, kOperandNames[operand], &InputDef::name);
    const auto input = static_cast<int>(found - p.op->inputs.begin());
    r.inputs[operand] = found != p.op->inputs.end() && p.has(input) ? input : -1;
  }
  if (p.op->name.find("lstm") != std::string::npos) {
    r.kind = R::Cell::lstm;
    r.options = p.options<LstmOptions>();
  } else if (p.op->name.starts_with("gru")) {
    const auto& o = p.options<GruOptions>();
    r.kind = o.linear_before_reset ? R::Cell::gru : R::Cell::gru_reset_first;
    r.options = {o.reverse, o.clip, o.activation, o.gate_activation};
  } else {
    const auto& o = p.options<RnnOptions>();
    r.options = {o.reverse, o.clip, o.activation};
  }
  return r;
}

/// Checks x and the recurrent weights, from which all sizes are read.
void check_sizes(const Problem& p) {
  const Recurrence r = without_sizes(p);
  const int x = r.inputs[R::x];
  const Expect expect_x = Expect(p, x).floating().rank(3, 3);
  if (p.input(x).shape()[2] == 0) expect_x.wrong_shape("at least one element for each step");
  const Shape& s = p.input(r.inputs[R::recurrent_weights]).shape();
  const Expect expect_weights = Expect(p, r.inputs[R::recurrent_weights]).dtype_of(x);
  const bool projects = r.has(R::projection);
  if (s.size() != 5 || s.product() == 0 || s[1] > 2 || s[2] != r.gates() ||
      (s[3] != s[4] && !projects)) {
    expect_weights.wrong_shape("[layers, 1 or 2 directions, ", r.gates(), ", units, ",
                               projects ? "projected units" : "units",
                               "], with at least one layer and unit");
  }
}

struct ResultSpecs {
  Spec result, hidden, cell, trace;
};

ResultSpecs check_inputs(const Problem& p) {
  check_sizes(p);
  const Recurrence r = recurrence_of(p);
  const std::string& op = p.op->name;
  const int x = r.inputs[R::x];
  const DType dtype = p.input(x).dtype();
  const std::int64_t width = r.directions * r.hidden_size;
  const ResultSpecs specs{{dtype, {r.steps, r.batch, width}},
                          {dtype, {r.layers * r.directions, r.batch, r.hidden_size}},
                          {dtype, {r.layers * r.directions, r.batch, r.units}},
                          {is_half(dtype) ? DType::f32 : dtype,
                           {r.layers, r.planes(), r.steps, r.batch, r.directions * r.units}}};

  const auto like_x = [&](R::Operand operand, const Shape& shape) {
    if (r.has(operand)) Expect(p, r.inputs[operand]).dtype_of(x).shape(shape);
  };
  const auto for_each_unit = [&](R::Operand operand, std::int64_t count) {
    if (r.has(operand))
      Expect(p, r.inputs[operand]).parameter_of(x).shape({r.layers, r.directions, count, r.units});
  };
  like_x(R::weights, {r.directions, r.gates(), r.units, r.input_size});
  const Shape later = {r.layers - 1, r.directions, r.gates(), r.units, width};
  like_x(R::later_weights, later);
  if (r.layers > 1 && !r.has(R::later_weights)) {
    fail(ErrorCode::invalid_argument, op, ": later_weights is missing, expected ", later,
         " for the ", r.layers, " layers of recurrent_weights");
  }
  for_each_unit(R::bias, r.gates());
  for_each_unit(R::recurrent_bias, r.gates());
  for_each_unit(R::peepholes, 3);
  like_x(R::projection, {r.layers, r.directions, r.hidden_size, r.units});
  for (const R::Operand state : {R::hidden, R::grad_last_hidden}) like_x(state, specs.hidden.shape);
  for (const R::Operand state : {R::cell, R::grad_last_cell}) like_x(state, specs.cell.shape);
  like_x(R::grad, specs.result.shape);
  if (r.has(R::lengths))
    Expect(p, r.inputs[R::lengths]).dtype({DType::i32, DType::i64}).shape({r.batch});
  if (r.has(R::trace))
    Expect(p, r.inputs[R::trace]).dtype({specs.trace.dtype}).shape(specs.trace.shape);

  expect_option(op, !r.options.reverse || r.directions == 1, "reverse", true,
                "false for weights of two directions");
  const double clip = r.options.clip.value_or(1);
  expect_option(op, clip > 0, "clip", clip, "a positive number");
  return specs;
}

Specs infer_results(const Problem& p) {
  const auto [result, hidden, cell, trace] = check_inputs(p);
  Specs specs(p.op->outputs.size(), cell);
  specs[0] = result;
  specs[1] = hidden;
  specs.back() = trace;
  return specs;
}

Specs infer_gradients(const Problem& p) {
  check_inputs(p);
  const Recurrence r = recurrence_of(p);
  Specs specs(p.op->outputs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (r.inputs[i] >= 0) specs[i] = spec_of(p.input(r.inputs[i]));
  }
  return specs;
}

double flops(const Problem& p) {
  const Recurrence r = recurrence_of(p);
  const auto size = [&](R::Operand operand) {
    return r.has(operand) ? static_cast<double>(p.input(r.inputs[operand]).size()) : 0;
  };
  // Each weight takes one multiply-add for each step in the forward pass, and up to two in the
  // backward pass.
  const auto products = [&](R::Operand operand) {
    if (!r.is_backward || !r.has(operand)) return size(operand);
    const bool passes_on = operand != R::weights || p.wants(R::x);
    return size(operand) * ((passes_on ? 1 : 0) + (p.wants(operand) ? 1 : 0));
  };
  return 2 * static_cast<double>(r.steps * r.batch) *
         (products(R::weights) + products(R::recurrent_weights) + products(R::later_weights) +
          products(R::projection));
}

/// Adds an operator and its backward.
void define(std::vector<OpDef>& operators, const std::string& name, const std::string& summary,
            const Schema& options) {
  const bool has_cell = name.ends_with("lstm");
  const R::Operand last = name == "projected_lstm" ? R::projection
                          : has_cell               ? R::peepholes
                                                   : R::hidden;
  OpDef forward{.name = name,
                .summary = summary +
                           " over x [steps, batch, features], with any number of layers, one or "
                           "two directions and a length for each sequence.",
                .inputs = {},
                .outputs = {{"out"}, {"last_hidden"}},
                .options = options,
                .infer = infer_results,
                .flops = flops};
  OpDef backward{.name = name + "_backward",
                 .summary = "The gradients of " + name + " for x, the parameters and the states.",
                 .inputs = {{"grad"}, {"trace"}},
                 .outputs = {},
                 .options = options,
                 .infer = infer_gradients,
                 .flops = flops,
                 .rounds_near_one = true};
  for (int operand = 0; operand <= last; ++operand) {
    const std::string input(kOperandNames[operand]);
    const bool is_required = operand <= R::recurrent_weights || operand == R::projection;
    const Arity arity = is_required ? Arity::one : Arity::optional;
    forward.inputs.push_back({input, arity});
    backward.outputs.push_back({"grad_" + input, arity});
  }
  forward.inputs.push_back({"lengths", Arity::optional});
  if (has_cell) forward.outputs.push_back({"last_cell"});
  backward.inputs.insert(backward.inputs.end(), forward.inputs.begin(), forward.inputs.end());
  for (const OutputDef& state : std::span(forward.outputs).subspan(1))
    backward.inputs.push_back({"grad_" + state.name, Arity::optional});
  forward.outputs.push_back(saved("trace"));
  operators.push_back(std::move(forward));
  operators.push_back(std::move(backward));
}

void expect_none(const OpDef& op, std::string_view name, const Array& array) {
  if (array) {
    fail(ErrorCode::invalid_argument, op.name, ": got ", name, ", expected none: only ",
         name.ends_with("projection") ? "projected_lstm" : "lstm", " has it");
  }
}

/// Calls `rnn` or `gru`, which have no cell state.
template <OpName name>
TracedRecurrentResults<Array> run_without_cell(const Array& x, const RecurrentParameters<Array>& p,
                                               const RecurrentState<Array>& initial,
                                               const Array& lengths, OptionsView options,
                                               const TracedRecurrentResults<Output>& out) {
  expect_none(op_named<name>(), "cell", initial.cell);
  expect_none(op_named<name>(), "peepholes", p.peepholes);
  expect_none(op_named<name>(), "projection", p.projection);
  expect_none(op_named<name>(), "last_cell", out.last.cell.destination);
  const auto [result, hidden, trace] =
      call_for_all<name>({x, p.weights, p.recurrent_weights, p.later_weights, p.bias,
                          p.recurrent_bias, initial.hidden, lengths},
                         options, {out.result, out.last.hidden, out.trace});
  return {result, {hidden}, trace};
}

template <OpName name>
RecurrentGradients<Array> run_backward_without_cell(const RecurrentResults<Array>& grad,
                                                    const Array& trace, const Array& x,
                                                    const RecurrentParameters<Array>& p,
                                                    const RecurrentState<Array>& initial,
                                                    const Array& lengths, OptionsView options,
                                                    const RecurrentGradients<Output>& out) {
  const RecurrentParameters<Output>& to = out.parameters;
  expect_none(op_named<name>(), "cell", initial.cell);
  expect_none(op_named<name>(), "peepholes", p.peepholes);
  expect_none(op_named<name>(), "projection", p.projection);
  expect_none(op_named<name>(), "grad_last_cell", grad.last.cell);
  expect_none(op_named<name>(), "grad_cell", out.initial.cell.destination);
  expect_none(op_named<name>(), "grad_peepholes", to.peepholes.destination);
  const auto g =
      call_for_all<name>({grad.result, trace, x, p.weights, p.recurrent_weights, p.later_weights,
                          p.bias, p.recurrent_bias, initial.hidden, lengths, grad.last.hidden},
                         options,
                         {out.x, to.weights, to.recurrent_weights, to.later_weights, to.bias,
                          to.recurrent_bias, out.initial.hidden});
  return {g[0], {g[1], g[2], g[3], g[4], g[5]}, {g[6]}};
}

RecurrentResults<Array> without_trace(const TracedRecurrentResults<Array>& results) {
  return {results.result, results.last};
}

}  // namespace

std::span<const std::string_view> choices(RecurrentActivation) {
  static constexpr std::string_view kNames[] = {"sigmoid", "tanh", "relu"};
  return kNames;
}

void Recurrence::reject(std::int64_t length, std::int64_t sequence) const {
  fail(ErrorCode::invalid_argument, op->name, ": lengths has ", length, " at position ", sequence,
       ", expected 0 to ", steps);
}

Recurrence recurrence_of(const Problem& problem) {
  Recurrence r = without_sizes(problem);
  const Shape& x = problem.input(r.inputs[R::x]).shape();
  const Shape& weights = problem.input(r.inputs[R::recurrent_weights]).shape();
  r.steps = x[0];
  r.batch = x[1];
  r.input_size = x[2];
  r.layers = weights[0];
  r.directions = weights[1];
  r.units = weights[3];
  r.hidden_size = weights[4];
  return r;
}

std::vector<OpDef> rnn_operators() {
  std::vector<OpDef> operators;
  define(operators, "rnn", "A plain recurrent network",
         schema_of(field("reverse", &RnnOptions::reverse), field("clip", &RnnOptions::clip),
                   field("activation", &RnnOptions::activation)));
  define(operators, "gru", "Gated recurrent units",
         schema_of(field("reverse", &GruOptions::reverse), field("clip", &GruOptions::clip),
                   field("activation", &GruOptions::activation),
                   field("gate_activation", &GruOptions::gate_activation),
                   field("linear_before_reset", &GruOptions::linear_before_reset)));
  const Schema lstm =
      schema_of(field("reverse", &LstmOptions::reverse), field("clip", &LstmOptions::clip),
                field("activation", &LstmOptions::activation),
                field("gate_activation", &LstmOptions::gate_activation),
                field("cell_activation", &LstmOptions::cell_activation));
  define(operators, "lstm", "Long short-term memory", lstm);
  define(operators, "projected_lstm", "Long short-term memory with projected hidden states", lstm);
  return operators;
}

TracedRecurrentResults<Array> rnn_saving(const Array& x,
                                         const RecurrentParameters<Array>& parameters,
                                         const RecurrentState<Array>& initial, const Array& lengths,
                                         const RnnOptions& options,
                                         const TracedRecurrentResults<Output>& out) {
  return run_without_cell<"rnn">(x, parameters, initial, lengths, options, out);
}

TracedRecurrentResults<Array> gru_saving(const Array& x,
                                         const RecurrentParameters<Array>& parameters,
                                         const RecurrentState<Array>& initial, const Array& lengths,
                                         const GruOptions& options,
                                         const TracedRecurrentResults<Output>& out) {
  return run_without_cell<"gru">(x, parameters, initial, lengths, options, out);
}

TracedRecurrentResults<Array> lstm_saving(const Array& x,
                                          const RecurrentParameters<Array>& parameters,
                                          const RecurrentState<Array>& initial,
                                          const Array& lengths, const LstmOptions& options,
                                          const TracedRecurrentResults<Output>& out) {
  const RecurrentParameters<Array>& p = parameters;
  expect_none(op_named<"lstm">(), "projection", p.projection);
  const auto [result, hidden, cell, trace] =
      call_for_all<"lstm">({x, p.weights, p.recurrent_weights, p.later_weights, p.bias,
                            p.recurrent_bias, initial.hidden, initial.cell, p.peepholes, lengths},
                           options, {out.result, out.last.hidden, out.last.cell, out.trace});
  return {result, {hidden, cell}, trace};
}

RecurrentResults<Array> rnn(const Array& x, const RecurrentParameters<Array>& parameters,
                            const RecurrentState<Array>& initial, const Array& lengths,
                            const RnnOptions& options, const RecurrentResults<Output>& out) {
  return without_trace(
      rnn_saving(x, parameters, initial, lengths, options, {out.result, out.last, skip()}));
}

RecurrentResults<Array> gru(const Array& x, const RecurrentParameters<Array>& parameters,
                            const RecurrentState<Array>& initial, const Array& lengths,
                            const GruOptions& options, const RecurrentResults<Output>& out) {
  return without_trace(
      gru_saving(x, parameters, initial, lengths, options, {out.result, out.last, skip()}));
}

RecurrentResults<Array> lstm(const Array& x, const RecurrentParameters<Array>& parameters,
                             const RecurrentState<Array>& initial, const Array& lengths,
                             const LstmOptions& options, const RecurrentResults<Output>& out) {
  return without_trace(
      lstm_saving(x, parameters, initial, lengths, options, {out.result, out.last, skip()}));
}

RecurrentGradients<Array> rnn_backward(const RecurrentResults<Array>& grad, const Array& trace,
                                       const Array& x, const RecurrentParameters<Array>& parameters,
                                       const RecurrentState<Array>& initial, const Array& lengths,
                                       const RnnOptions& options,
                                       const RecurrentGradients<Output>& out) {
  return run_backward_without_cell<"rnn_backward">(grad, trace, x, parameters, initial, lengths,
                                                   options, out);
}

RecurrentGradients<Array> gru_backward(const RecurrentResults<Array>& grad, const Array& trace,
                                       const Array& x, const RecurrentParameters<Array>& parameters,
                                       const RecurrentState<Array>& initial, const Array& lengths,
                                       const GruOptions& options,
                                       const RecurrentGradients<Output>& out) {
  return run_backward_without_cell<"gru_backward">(grad, trace, x, parameters, initial, lengths,
                                                   options, out);
}

RecurrentGradients<Array> lstm_backward(const RecurrentResults<Array>& grad, const Array& trace,
                                        const Array& x,
                                        const RecurrentParameters<Array>& parameters,
                                        const RecurrentState<Array>& initial, const Array& lengths,
                                        const LstmOptions& options,
                                        const RecurrentGradients<Output>& out) {
  const RecurrentParameters<Array>& p = parameters;
  const RecurrentParameters<Output>& to = out.parameters;
  expect_none(op_named<"lstm_backward">(), "projection", p.projection);
  const auto g = call_for_all<"lstm_backward">(
      {grad.result, trace, x, p.weights, p.recurrent_weights, p.later_weights, p.bias,
       p.recurrent_bias, initial.hidden, initial.cell, p.peepholes, lengths, grad.last.hidden,
       grad.last.cell},
      options,
      {out.x, to.weights, to.recurrent_weights, to.later_weights, to.bias, to.recurrent_bias,
       out.initial.hidden, out.initial.cell, to.peepholes});
  return {g[0], {g[1], g[2], g[3], g[4], g[5], g[8]}, {g[6], g[7]}};
}

TracedRecurrentResults<Array> projected_lstm_saving(const Array& x,
                                                    const RecurrentParameters<Array>& parameters,
                                                    const RecurrentState<Array>& initial,
                                                    const Array& lengths,
                                                    const LstmOptions& options,
                                                    const TracedRecurrentResults<Output>& out) {
  const RecurrentParameters<Array>& p = parameters;
  const auto [result, hidden, cell, trace] = call_for_all<"projected_lstm">(
      {x, p.weights, p.recurrent_weights, p.later_weights, p.bias, p.recurrent_bias, initial.hidden,
       initial.cell, p.peepholes, p.projection, lengths},
      options, {out.result, out.last.hidden, out.last.cell, out.trace});
  return {result, {hidden, cell}, trace};
}

RecurrentResults<Array> projected_lstm(const Array& x, const RecurrentParameters<Array>& parameters,
                                       const RecurrentState<Array>& initial, const Array& lengths,
                                       const LstmOptions& options,
                                       const RecurrentResults<Output>& out) {
  return without_trace(projected_lstm_saving(x, parameters, initial, lengths, options,
                                             {out.result, out.last, skip()}));
}

RecurrentGradients<Array> projected_lstm_backward(const RecurrentResults<Array>& grad,
                                                  const Array& trace, const Array& x,
                                                  const RecurrentParameters<Array>& parameters,
                                                  const RecurrentState<Array>& initial,
                                                  const Array& lengths, const LstmOptions& options,
                                                  const RecurrentGradients<Output>& out) {
  const RecurrentParameters<Array>& p = parameters;
  const RecurrentParameters<Output>& to = out.parameters;
  const auto g = call_for_all<"projected_lstm_backward">(
      {grad.result, trace, x, p.weights, p.recurrent_weights, p.later_weights, p.bias,
       p.recurrent_bias, initial.hidden, initial.cell, p.peepholes, p.projection, lengths,
       grad.last.hidden, grad.last.cell},
      options,
      {out.x, to.weights, to.recurrent_weights, to.later_weights, to.bias, to.recurrent_bias,
       out.initial.hidden, out.initial.cell, to.peepholes, to.projection});
  return {g[0], {g[1], g[2], g[3], g[4], g[5], g[8], g[9]}, {g[6], g[7]}};
}

}  // namespace opweave
