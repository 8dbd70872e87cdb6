#include "backends/common/rnn/sweeps.hpp"

namespace opweave::sweeps {
namespace {

class Forward {
 public:
  Forward(const Problem& problem, const RecurrentLayers& r, Plan& plan, Kernels kernels,
          const MatmulPlanner& plan_matmul)
      : r_(r),
        k_(std::move(kernels)),
        binding_(problem),
        from_input_(plan, checked_mul(r.positions(), r.gates * r.units)),
        from_state_(plan, r.batch * r.gates * r.units),
        hidden_(plan, r.batch * r.units),
        cell_(plan, r.batch * r.units) {
    const std::int64_t row = r.gates * r.units;
    inputs_ = for_each_input_size(r, [&](std::int64_t size) {
      return plan_matmul(plan, {{row, size}, {r.positions(), size}, size, row});
    });
    for (int i = 0; i < std::min<std::int64_t>(r.layers - (problem.wants(0) ? 1 : 0), 2); ++i)
      between_[i] = Buffer<float>(plan, r.positions() * r.result_width());
    for (const std::int64_t gates : {r.direct_gates(), r.gates - r.direct_gates()}) {
      if (gates == 0) continue;
      states_.push_back(plan_matmul(
          plan, {{gates * r.units, r.hidden_size}, {r.batch, r.hidden_size}, r.hidden_size, row}));
    }
    if (!r.projects) return;
    unprojected_ = Buffer<float>(plan, r.plane());
    projected_state_ = Buffer<float>(plan, r.batch * r.hidden_size);
    project_ = plan_matmul(
        plan, {{r.hidden_size, r.units}, {r.batch, r.width()}, r.units, r.result_width()});
  }

  void operator()(const Arguments& a) const {
    const kernels::RecurrentData data = binding_.forward(a);
    const float* input = data.in.x;
    for (std::int64_t layer = 0; layer < r_.layers; ++layer) {
      const bool gives_result = layer + 1 == r_.layers && data.result != nullptr;
      float* const result = gives_result ? data.result : between_[layer % 2].in(a);
      for (std::int64_t direction = 0; direction < r_.directions; ++direction)
        sweep(a, data, layer, direction, input, result);
      input = result;
    }
  }

 private:
  void sweep(const Arguments& a, const kernels::RecurrentData& data, std::int64_t layer,
             std::int64_t direction, const float* input, float* result) const {
    const auto in = part_of(r_, data.in, layer, direction);
    const std::int64_t states = r_.batch * r_.units;
    float* const from_state = from_state_.in(a);
    const kernels::ForwardSweep s{
        {r_, data.lengths, direction, in.peepholes},
        from_input_.in(a),
        from_state,
        in.bias,
        in.recurrent_bias,
        hidden_.in(a),
        cell_.in(a),
        (r_.projects ? unprojected_.in(a) : result) + (direction * r_.units),
        moved(data.trace, (layer * r_.planes * r_.plane()) + (direction * r_.units))};
    float* const state = r_.projects ? projected_state_.in(a) : s.hidden;
    const std::int64_t hidden = r_.batch * r_.hidden_size;
    k_.copy_or_zero(a, {in.hidden, state}, hidden);
    if (r_.cell == Cell::lstm) k_.copy_or_zero(a, {in.cell, s.cell}, states);
    inputs_[layer == 0 ? 0 : 1](a, in.weights, input, from_input_.in(a));
    for (std::int64_t step = 0; step < r_.steps; ++step) {
      states_[0](a, in.recurrent_weights, state, from_state);
      if (r_.cell == Cell::gru_reset_first) {
        const std::int64_t row = r_.direct_gates() * r_.units;
        k_.reset_states(a, s, step);
        states_[1](a, in.recurrent_weights + (row * r_.units), s.cell, from_state + row);
      }
      k_.forward_cells(a, s, step);
      if (!r_.projects) continue;
      const std::int64_t position = r_.time_of(direction, step) * r_.batch;
      float* const to = result + (position * r_.result_width()) + (direction * r_.hidden_size);
      project_(a, in.projection, s.result + (position * r_.width()), to);
      k_.keep_projected(a, {s, step, to, state}, hidden);
    }
    const std::int64_t pair = (layer * r_.directions) + direction;
    if (data.last_hidden != nullptr)
      k_.copy_or_zero(a, {state, data.last_hidden + (pair * hidden)}, hidden);
    if (data.last_cell != nullptr)
      k_.copy_or_zero(a, {s.cell, data.last_cell + (pair * states)}, states);
  }

  RecurrentLayers r_;
  Kernels k_;
  RecurrentBinding binding_;
  Buffer<float> from_input_, from_state_, hidden_, cell_;
  /// Two buffers that hold the layers' results alternately.
  Buffer<float> between_[2];
  std::vector<Matmul> inputs_;
  /// The matmuls with the state: one for `direct_gates()`, and one for the candidate of a GRU that
  /// resets first.
  std::vector<Matmul> states_;
  /// Only for a projection.
  Buffer<float> unprojected_, projected_state_;
  Matmul project_;
};

}  // namespace

Run plan_forward(const Problem& problem, Plan& plan, const Kernels& kernels,
                 const MatmulPlanner& plan_matmul) {
  return Forward(problem, layers_of(recurrence_of(problem)), plan, kernels, plan_matmul);
}

}  // namespace opweave::sweeps
