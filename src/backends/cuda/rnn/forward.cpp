#include "backends/cuda/rnn/sweeps.hpp"

namespace opweave::cuda::rnn {
namespace {

class Forward {
 public:
  Forward(const Problem& problem, const RecurrentLayers& r, Plan& plan,
          const MatmulPlanner& plan_matmul)
      : r_(r),
        binding_(problem),
        from_input_(floats(plan, checked_mul(r.positions(), r.gates * r.units))),
        from_state_(floats(plan, r.batch * r.gates * r.units)),
        hidden_(floats(plan, r.batch * r.units)),
        cell_(floats(plan, r.batch * r.units)) {
    const std::int64_t row = r.gates * r.units;
    inputs_ = for_each_input_size(r, [&](std::int64_t size) {
      return plan_matmul(plan, {{row, size}, {r.positions(), size}, size, row});
    });
    for (int i = 0; i < std::min<std::int64_t>(r.layers - (problem.wants(0) ? 1 : 0), 2); ++i)
      between_[i] = floats(plan, r.plane());
    for (const std::int64_t gates : {r.direct_gates(), r.gates - r.direct_gates()}) {
      if (gates == 0) continue;
      states_.push_back(
          plan_matmul(plan, {{gates * r.units, r.units}, {r.batch, r.units}, r.units, row}));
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
        in.bias,
        in.recurrent_bias,
        hidden_.in<float>(a),
        cell_.in<float>(a),
        result + (direction * r_.units),
        moved(data.trace, (layer * r_.planes * r_.plane()) + (direction * r_.units))};
    copy_or_zero(in.hidden, states, s.hidden, stream);
    if (r_.cell == Cell::lstm) copy_or_zero(in.cell, states, s.cell, stream);
    inputs_[layer == 0 ? 0 : 1](a, in.weights, input, from_input_.in<float>(a));
    for (std::int64_t step = 0; step < r_.steps; ++step) {
      states_[0](a, in.recurrent_weights, s.hidden, from_state);
      if (r_.cell == Cell::gru_reset_first) {
        const std::int64_t row = r_.direct_gates() * r_.units;
        reset_states(s, step, stream);
        states_[1](a, in.recurrent_weights + (row * r_.units), s.cell, from_state + row);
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

}  // namespace

Run plan_forward(const Problem& problem, Plan& plan, const MatmulPlanner& plan_matmul) {
  return Forward(problem, layers_of(recurrence_of(problem)), plan, plan_matmul);
}

}  // namespace opweave::cuda::rnn
