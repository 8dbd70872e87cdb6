// Recurrent layers from our own matmul and cell kernels, one direction of one layer at a time: one
// matmul with the inputs of all time steps, and then for each step a matmul with the state and an
// elementwise pass. Everything is f32, so the dispatcher widens half types, and does so once for
// frozen weights.

#include "kernels/cuda/rnn/recurrent.hpp"

#include "backends/common/rnn/recurrent.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/gemm/planning.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "core/checked.hpp"
#include "kernels/cuda/threads/fold.hpp"

namespace opweave::cuda {
namespace {

using kernels::Cell;
using kernels::moved;
using kernels::RecurrentLayers;
using kernels::cuda::Contraction;
using kernels::cuda::copy_or_zero;
using kernels::cuda::StreamHandle;
using Run = std::function<void(const Arguments&)>;

WorkspacePart floats(Plan& plan, std::int64_t count) {
  return {plan, checked_mul(count, size_of(DType::f32))};
}

/// A matmul's operand: `count` lines that lie `stride` apart, and whose elements along K lie
/// `term_stride` apart.
struct Lines {
  std::int64_t count;
  std::int64_t stride;
  std::int64_t term_stride = 1;
};

/// `result[j][i] = bias[i] + the sum over k of left[i][k] * right[j][k]`.
class Matmul {
 public:
  Matmul(const Problem& problem, Plan& plan, Lines left, Lines right, std::int64_t terms,
         std::int64_t result_stride)
      : contraction_({.batch = {},
                      .rows = {{left.count, {left.stride, 0, 1, 1}}},
                      .columns = {{right.count, {0, right.stride, result_stride}}},
                      .terms = {{terms, {left.term_stride, right.term_stride}}}},
                     multiprocessors(problem), workspace_left(problem, plan)),
        parts_(plan, contraction_.workspace()) {}

  void run(const Arguments& a, const float* left, const float* right, const float* bias,
           float* result, bool accumulate = false) const {
    Contraction contraction = contraction_;
    contraction.accumulate = accumulate;
    launch(contraction, {left, right, bias, result, parts_.in<float>(a)}, stream_for(a));
  }

 private:
  Contraction contraction_;
  WorkspacePart parts_;
};

/// Calls `make(size)` with the first layer's input size, and with that of the later layers if there
/// are any.
template <class Make>
std::vector<Matmul> for_each_input_size(const RecurrentLayers& r, const Make& make) {
  std::vector<Matmul> matmuls = {make(r.input_size)};
  if (r.layers > 1) matmuls.push_back(make(r.width()));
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
          .weights = layer == 0
                         ? moved(all.weights, direction * rows * r.input_size)
                         : moved(all.later_weights, (pair - r.directions) * rows * r.width()),
          .recurrent_weights = moved(all.recurrent_weights, pair * rows * r.units),
          .later_weights = nullptr,
          .bias = moved(all.bias, pair * rows),
          .recurrent_bias = moved(all.recurrent_bias, pair * rows),
          .hidden = moved(all.hidden, pair * r.batch * r.units),
          .cell = moved(all.cell, pair * r.batch * r.units),
          .peepholes = moved(all.peepholes, pair * 3 * r.units)};
}

class Forward {
 public:
  Forward(const Problem& problem, const RecurrentLayers& r, Plan& plan)
      : r_(r),
        binding_(problem),
        from_input_(floats(plan, checked_mul(r.positions(), r.gates * r.units))),
        from_state_(floats(plan, r.batch * r.gates * r.units)),
        hidden_(floats(plan, r.batch * r.units)),
        cell_(floats(plan, r.batch * r.units)),
        inputs_(for_each_input_size(r, [&](std::int64_t size) {
          return Matmul(problem, plan, {r.gates * r.units, size}, {r.positions(), size}, size,
                        r.gates * r.units);
        })) {
    for (int i = 0; i < std::min<std::int64_t>(r.layers - (problem.wants(0) ? 1 : 0), 2); ++i)
      between_[i] = floats(plan, r.plane());
    for (const std::int64_t gates : {r.direct_gates(), r.gates - r.direct_gates()}) {
      if (gates == 0) continue;
      states_.emplace_back(problem, plan, Lines{gates * r.units, r.units}, Lines{r.batch, r.units},
                           r.units, r.gates * r.units);
    }
  }

  void operator()(const Arguments& a) const {
    const kernels::RecurrentData data = binding_.forward(a);
    const float* input = data.in.x;
    for (std::int64_t layer = 0; layer < r_.layers; ++layer) {
      const bool gives_result = layer + 1 == r_.layers && data.result != nullptr;
      float* const result = gives_result ? data.result : between_[layer % 2].in<float>(a);
      for (std::int64_t direction = 0; direction < r_.directions; ++direction)
        sweep(a, data, layer, direction, input, result);
      input = result;
    }
  }

 private:
  void sweep(const Arguments& a, const kernels::RecurrentData& data, std::int64_t layer,
             std::int64_t direction, const float* input, float* result) const {
    const StreamHandle stream = stream_for(a);
    const auto in = part_of(r_, data.in, layer, direction);
    const std::int64_t states = r_.batch * r_.units;
    float* const from_state = from_state_.in<float>(a);
    const kernels::cuda::ForwardSweep s{
        {r_, data.lengths, direction, in.peepholes},
        from_input_.in<float>(a),
        from_state,
        hidden_.in<float>(a),
        cell_.in<float>(a),
        result + (direction * r_.units),
        moved(data.trace, (layer * r_.planes * r_.plane()) + (direction * r_.units))};
    copy_or_zero(in.hidden, states, s.hidden, stream);
    if (r_.cell == Cell::lstm) copy_or_zero(in.cell, states, s.cell, stream);
    inputs_[layer == 0 ? 0 : 1].run(a, in.weights, input, in.bias, from_input_.in<float>(a));
    for (std::int64_t step = 0; step < r_.steps; ++step) {
      states_[0].run(a, in.recurrent_weights, s.hidden, in.recurrent_bias, from_state);
      if (r_.cell == Cell::gru_reset_first) {
        const std::int64_t row = r_.direct_gates() * r_.units;
        reset_states(s, step, stream);
        states_[1].run(a, in.recurrent_weights + (row * r_.units), s.cell,
                       moved(in.recurrent_bias, row), from_state + row);
      }
      forward_cells(s, step, stream);
    }
    const std::int64_t at = ((layer * r_.directions) + direction) * states;
    if (data.last_hidden != nullptr) copy_or_zero(s.hidden, states, data.last_hidden + at, stream);
    if (data.last_cell != nullptr) copy_or_zero(s.cell, states, data.last_cell + at, stream);
  }

  RecurrentLayers r_;
  RecurrentBinding binding_;
  WorkspacePart from_input_, from_state_, hidden_, cell_;
  /// Two buffers that hold the layers' results alternately.
  WorkspacePart between_[2];
  std::vector<Matmul> inputs_;
  /// The matmuls with the state: one for `direct_gates()`, and one for the candidate of a GRU that
  /// resets first.
  std::vector<Matmul> states_;
};

class Backward {
 public:
  Backward(const Problem& problem, const RecurrentLayers& r, Plan& plan)
      : r_(r),
        binding_(problem),
        row_(r.slots() * r.units),
        slots_(floats(plan, checked_mul(r.positions(), row_))),
        selected_(floats(plan, r.positions() * std::max(r.input_size, r.width()))),
        from_weights_(floats(plan, r.batch * r.units)),
        grad_hidden_(floats(plan, r.batch * r.units)),
        grad_cell_(floats(plan, r.batch * r.units)),
        for_input_(for_each_input_size(r,
                                       [&](std::int64_t size) {
                                         return Matmul(problem, plan, {size, 1, size},
                                                       {r.positions(), row_}, r.gates * r.units,
                                                       size);
                                       })),
        for_weights_(for_each_input_size(r,
                                         [&](std::int64_t size) {
                                           return over_positions(problem, plan, r.gates * r.units,
                                                                 size);
                                         })),
        for_recurrent_weights_(over_positions(problem, plan, r.units, r.units)),
        sum_(mapper().sum(problem,
                          Descriptor::strided(DType::f32, {r.positions(), r.units}, {row_, 1}),
                          {{DType::f32, {r.units}}})),
        sum_parts_(plan, sum_.workspace) {
    for (int i = 0; i < std::min<std::int64_t>(r.layers - 1, 2); ++i)
      between_[i] = floats(plan, r.plane());
    for (const std::int64_t gates : {leading_gates(), r.gates - leading_gates()}) {
      if (gates == 0) continue;
      for_state_.emplace_back(problem, plan, Lines{r.units, 1, r.units}, Lines{r.batch, row_},
                              gates * r.units, r.units);
    }
  }

  void operator()(const Arguments& a) const {
    const kernels::RecurrentGradientData data = binding_.backward(a);
    const float* above = data.grad;
    for (std::int64_t layer = r_.layers - 1; layer >= 0; --layer) {
      float* const below = layer == 0 ? data.out.x : between_[(layer - 1) % 2].in<float>(a);
      for (std::int64_t direction = 0; direction < r_.directions; ++direction) {
        const auto in = part_of(r_, data.in, layer, direction);
        const float* const trace = data.trace + (layer * r_.planes * r_.plane());
        const Pass pass{a,
                        data,
                        layer,
                        in,
                        part_of(r_, data.out, layer, direction),
                        {{r_, data.lengths, direction, in.peepholes},
                         trace + (direction * r_.units),
                         r_.cell == Cell::lstm ? in.cell : in.hidden,
                         above + (direction * r_.units),
                         from_weights_.in<float>(a),
                         grad_hidden_.in<float>(a),
                         grad_cell_.in<float>(a),
                         slots_.in<float>(a)}};
        go_back(pass);
        if (below != nullptr) input_gradient(pass, below);
        weight_gradients(pass);
        unit_gradients(pass);
      }
      above = below;
    }
  }

 private:
  struct Pass {
    const Arguments& a;
    const kernels::RecurrentGradientData& data;
    std::int64_t layer;
    kernels::RecurrentOperands<const float> in;
    kernels::RecurrentOperands<float> out;
    kernels::cuda::BackwardSweep sweep;
  };

  /// The gates that share one backward matmul with the recurrent weights. A GRU's candidate needs
  /// its own, because it runs at another time or reads another slot.
  std::int64_t leading_gates() const { return r_.gates == 3 ? 2 : r_.gates; }

  /// The matmul for a gradient of weights, which sums over all positions: `rows` floats of each
  /// position's slots times the `columns` floats of its selected row.
  Matmul over_positions(const Problem& problem, Plan& plan, std::int64_t rows,
                        std::int64_t columns) const {
    return {problem, plan, {columns, 1, columns}, {rows, 1, row_}, r_.positions(), columns};
  }

  void go_back(const Pass& pass) const {
    const auto& [a, data, layer, in, out, s] = pass;
    const StreamHandle stream = stream_for(a);
    const std::int64_t states = r_.batch * r_.units;
    const std::int64_t at = ((layer * r_.directions) + s.direction) * states;
    float* const from_weights = from_weights_.in<float>(a);
    copy_or_zero(moved(data.grad_last_hidden, at), states, s.grad_hidden, stream);
    if (r_.cell == Cell::lstm)
      copy_or_zero(moved(data.grad_last_cell, at), states, s.grad_cell, stream);
    for (std::int64_t step = r_.steps - 1; step >= 0; --step) {
      const float* const slots = s.slots + (r_.time_of(s.direction, step) * r_.batch * row_);
      const auto through_candidate = [&](bool accumulate) {
        for_state_[1].run(pass.a, pass.in.recurrent_weights + (2 * r_.units * r_.units),
                          slots + (r_.recurrent_slot(2) * r_.units), nullptr, from_weights,
                          accumulate);
      };
      backward_cells(s, step, stream);
      if (r_.cell == Cell::gru_reset_first) {
        through_candidate(false);
        backward_through_resets(s, step, stream);
      }
      for_state_[0].run(a, in.recurrent_weights, slots, nullptr, from_weights);
      if (r_.cell == Cell::gru) through_candidate(true);
    }
    backward_cells(s, -1, stream);
    if (out.hidden != nullptr) copy_or_zero(s.grad_hidden, states, out.hidden, stream);
    if (out.cell != nullptr) copy_or_zero(s.grad_cell, states, out.cell, stream);
  }

  void input_gradient(const Pass& pass, float* result) const {
    const auto& [a, data, layer, in, out, s] = pass;
    for_input_[layer == 0 ? 0 : 1].run(a, in.weights, s.slots, nullptr, result, s.direction > 0);
    // Zero the rows past each sequence's end. Their slots are zero, but zero times a weight that is
    // not finite is NaN.
    if (data.lengths.data != nullptr && s.direction + 1 == r_.directions)
      select_rows(s, {result, r_.inputs_of(layer), r_.inputs_of(layer)}, result, stream_for(a));
  }

  void weight_gradients(const Pass& pass) const {
    const auto& [a, data, layer, in, out, s] = pass;
    const StreamHandle stream = stream_for(a);
    float* const selected = selected_.in<float>(a);
    if (out.weights != nullptr) {
      const float* const input =
          layer == 0 ? data.in.x : data.trace + ((layer - 1) * r_.planes * r_.plane());
      select_rows(s, {input, r_.inputs_of(layer), r_.inputs_of(layer)}, selected, stream);
      for_weights_[layer == 0 ? 0 : 1].run(a, selected, s.slots, nullptr, out.weights);
    }
    if (out.recurrent_weights == nullptr) return;
    select_rows(s, {s.trace, r_.width(), r_.units, true, in.hidden}, selected, stream);
    for (std::int64_t gate = 0; gate < r_.gates; ++gate) {
      if (gate == r_.direct_gates())
        select_rows(s, {s.trace + ((r_.planes - 1) * r_.plane()), r_.width(), r_.units}, selected,
                    stream);
      for_recurrent_weights_.run(a, selected, s.slots + (r_.recurrent_slot(gate) * r_.units),
                                 nullptr, out.recurrent_weights + (gate * r_.units * r_.units));
    }
  }

  /// The gradients of the biases and the peepholes.
  void unit_gradients(const Pass& pass) const {
    const auto add_up = [&](std::int64_t slot, float* result, std::int64_t row) {
      if (result == nullptr) return;
      sum_.run(pass.sweep.slots + (slot * r_.units), result + (row * r_.units),
               sum_parts_.in(pass.a), pass.a.queue);
    };
    for (std::int64_t gate = 0; gate < r_.gates; ++gate) {
      add_up(gate, pass.out.bias, gate);
      add_up(r_.recurrent_slot(gate), pass.out.recurrent_bias, gate);
    }
    for (std::int64_t i = 0; i < 3; ++i) add_up(r_.gates + i, pass.out.peepholes, i);
  }

  RecurrentLayers r_;
  RecurrentBinding binding_;
  /// The floats in one position's slots.
  std::int64_t row_;
  WorkspacePart slots_, selected_, from_weights_, grad_hidden_, grad_cell_;
  /// Two buffers that hold the gradients of the layers' results alternately.
  WorkspacePart between_[2];
  std::vector<Matmul> for_input_;
  std::vector<Matmul> for_weights_;
  Matmul for_recurrent_weights_;
  /// The matmuls for the state's gradient: one for `leading_gates()`, and one for a GRU's
  /// candidate.
  std::vector<Matmul> for_state_;
  SumPass sum_;
  WorkspacePart sum_parts_;
};

Plan plan_recurrent(const Problem& problem) {
  decline_f64(problem);
  const Recurrence r = recurrence_of(problem);
  Plan plan = recurrent_layouts(problem);
  plan.run = r.steps == 0 || r.batch == 0 ? run_without_steps(problem, plan, mapper())
             : r.is_backward              ? Run(Backward(problem, layers_of(r), plan))
                                          : Run(Forward(problem, layers_of(r), plan));
  if (!r.has(Recurrence::lengths) || r.batch == 0) return plan;
  const WorkspacePart fold(plan, kernels::cuda::fold_workspace(r.batch));
  const DataCheck check(problem, [r](const kernels::cuda::OutOfRange& bad_index) {
    r.reject(bad_index.value, bad_index.place);
  });
  plan.run = [=, run = std::move(plan.run),
              binding = RecurrentBinding(problem)](const Arguments& a) {
    check.run(a, [&](const kernels::cuda::ErrorReport& report) {
      kernels::cuda::check_lengths(binding.lengths(a), r.batch, report, fold.in(a), stream_for(a));
    });
    run(a);
  };
  return plan;
}

}  // namespace

void add_rnn_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"rnn", "gru", "lstm", "rnn_backward", "gru_backward", "lstm_backward"})
    kernels.push_back(own_kernel(op, plan_recurrent));
}

}  // namespace opweave::cuda
