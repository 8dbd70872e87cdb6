#include "backends/common/rnn/recurrent.hpp"

#include <algorithm>
#include <limits>

#include "core/layout/zeroing.hpp"
#include "plan/route.hpp"

namespace opweave {
namespace {

using R = Recurrence;

kernels::CellActivation activation_of(RecurrentActivation activation) {
  static_assert(static_cast<int>(RecurrentActivation::relu) ==
                static_cast<int>(kernels::CellActivation::relu));
  return static_cast<kernels::CellActivation>(activation);
}

/// If the output is a state or its gradient, the input that holds the same at the other end of the
/// sequences: the initial hidden state for the last one, for example. Otherwise -1.
int other_end(const Recurrence& r, int output) {
  if (r.is_backward) {
    return output == R::hidden ? r.inputs[R::grad_last_hidden]
           : output == R::cell ? r.inputs[R::grad_last_cell]
                               : -1;
  }
  return output == 1 ? r.inputs[R::hidden] : output == 2 ? r.inputs[R::cell] : -1;
}

/// Whether a backward operator needs this input only for the shape of its gradient.
bool is_unread(const Problem& problem, const Recurrence& r, int input) {
  const auto is = [&](R::Operand operand) { return input == r.inputs[operand]; };
  return r.is_backward &&
         (is(R::bias) || is(R::recurrent_bias) || (is(R::x) && !problem.wants(R::weights)) ||
          (is(R::weights) && !problem.wants(R::x)));
}

}  // namespace

kernels::RecurrentLayers layers_of(const Recurrence& r) {
  static_assert(static_cast<int>(R::Cell::lstm) == static_cast<int>(kernels::Cell::lstm));
  constexpr double kLargest = std::numeric_limits<float>::max();
  return {.cell = static_cast<kernels::Cell>(r.kind),
          .activation = activation_of(r.options.activation),
          .gate_activation = activation_of(r.options.gate_activation),
          .cell_activation = activation_of(r.options.cell_activation),
          .reverse = r.options.reverse,
          .has_peepholes = r.has(R::peepholes),
          .clips = r.options.clip.has_value(),
          .clip = static_cast<float>(std::min(r.options.clip.value_or(0), kLargest)),
          .steps = r.steps,
          .batch = r.batch,
          .input_size = r.input_size,
          .units = r.units,
          .layers = r.layers,
          .directions = r.directions,
          .gates = r.gates(),
          .planes = r.planes(),
          .projects = r.has(R::projection),
          .hidden_size = r.hidden_size};
}

Plan recurrent_layouts(const Problem& problem) {
  const Recurrence r = recurrence_of(problem);
  Plan plan(problem);
  for (int i = 0; i < std::ssize(plan.inputs); ++i) {
    Descriptor& input = plan.inputs[i];
    if (!input || is_unread(problem, r, i)) continue;
    input = {is_floating(input.dtype()) ? DType::f32 : input.dtype(), input.shape()};
  }
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    if (!problem.wants(i)) continue;
    plan.outputs[i].descriptor = {DType::f32, problem.result(i).shape};
    if (other_end(r, i) >= 0) plan.outputs[i].may_overwrite = {other_end(r, i)};
  }
  return plan;
}

RecurrentBinding::RecurrentBinding(const Problem& problem)
    : recurrence_(recurrence_of(problem)),
      lengths_element_(recurrence_.has(R::lengths)
                           ? element_of(problem.input(recurrence_.inputs[R::lengths]).dtype())
                           : kernels::Element::i64) {}

const float* RecurrentBinding::input(const Arguments& a, R::Operand operand) const {
  return recurrence_.has(operand) ? a.input<float>(recurrence_.inputs[operand]) : nullptr;
}

kernels::RecurrentOperands<const float> RecurrentBinding::operands(const Arguments& a) const {
  return {input(a, R::x),
          input(a, R::weights),
          input(a, R::recurrent_weights),
          input(a, R::later_weights),
          input(a, R::bias),
          input(a, R::recurrent_bias),
          input(a, R::hidden),
          input(a, R::cell),
          input(a, R::peepholes),
          input(a, R::projection)};
}

kernels::SequenceLengths RecurrentBinding::lengths(const Arguments& a) const {
  const int number = recurrence_.inputs[R::lengths];
  return {number >= 0 ? a.inputs[number] : nullptr, lengths_element_, recurrence_.steps};
}

kernels::RecurrentData RecurrentBinding::forward(const Arguments& a) const {
  const bool has_cell = recurrence_.kind == R::Cell::lstm;
  return {operands(a),
          lengths(a),
          a.output<float>(0),
          a.output<float>(1),
          has_cell ? a.output<float>(2) : nullptr,
          a.output<float>(has_cell ? 3 : 2)};
}

kernels::RecurrentGradientData RecurrentBinding::backward(const Arguments& a) const {
  const auto output = [&](R::Operand operand) {
    return recurrence_.has(operand) ? a.output<float>(operand) : nullptr;
  };
  return {operands(a),
          lengths(a),
          input(a, R::grad),
          input(a, R::trace),
          input(a, R::grad_last_hidden),
          input(a, R::grad_last_cell),
          {output(R::x), output(R::weights), output(R::recurrent_weights), output(R::later_weights),
           output(R::bias), output(R::recurrent_bias), output(R::hidden), output(R::cell),
           output(R::peepholes), output(R::projection)}};
}

std::function<void(const Arguments&)> run_without_steps(const Problem& problem, const Plan& plan,
                                                        Mapper mapper) {
  struct Fill {
    int output;
    Descriptor descriptor;
    int input;
    MapPass copy = {};
  };
  const Recurrence r = recurrence_of(problem);
  std::vector<Fill> fills;
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    if (!problem.wants(i)) continue;
    const Descriptor& d = plan.outputs[i].descriptor;
    fills.push_back({i, d, other_end(r, i)});
    if (fills.back().input >= 0)
      fills.back().copy = mapper.map(problem, "", d.shape(), std::vector<MapOperand>{{d}, {d}});
  }
  return [fills](const Arguments& a) {
    for (const auto& [output, descriptor, input, copy] : fills) {
      if (copy) {
        copy(pointers(a.outputs[output], a.inputs[input]), {}, a.queue);
      } else {
        zero_extent(descriptor, a.outputs[output], stream_of(a.queue));
      }
    }
  };
}

}  // namespace opweave
