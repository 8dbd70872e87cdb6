#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/rnn/sweeps.hpp"

namespace opweave::cuda::rnn {
namespace {

class Backward {
 public:
  Backward(const Problem& problem, const RecurrentLayers& r, Plan& plan,
           const MatmulPlanner& plan_matmul)
      : r_(r),
        binding_(problem),
        row_(r.slots() * r.units),
        slots_(floats(plan, checked_mul(r.positions(), row_))),
        selected_(floats(plan, r.positions() * std::max(r.input_size, r.width()))),
        from_weights_(floats(plan, r.batch * r.units)),
        grad_hidden_(floats(plan, r.batch * r.units)),
        grad_cell_(floats(plan, r.batch * r.units)),
        sum_(mapper().sum(problem,
                          Descriptor::strided(DType::f32, {r.positions(), r.units}, {row_, 1}),
                          {{DType::f32, {r.units}}})),
        sum_parts_(plan, sum_.workspace) {
    for (int i = 0; i < std::min<std::int64_t>(r.layers - 1, 2); ++i)
      between_[i] = floats(plan, r.plane());
    plan_matmuls([&](const MatmulShape& shape) { return plan_matmul(plan, shape); });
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

  void plan_matmuls(const std::function<Matmul(const MatmulShape&)>& matmul) {
    const std::int64_t units = r_.units;
    const std::int64_t rows = r_.gates * units;
    for (std::int64_t direction = 0; direction < r_.directions; ++direction) {
      for_input_[direction] = for_each_input_size(r_, [&](std::int64_t size) {
        return matmul({.left = {size, 1, size},
                       .right = {r_.positions(), row_},
                       .terms = rows,
                       .result_stride = size,
                       .accumulates = direction > 0});
      });
    }
    // A gradient of weights sums over all positions: `slots` floats of each position's slots times
    // the `columns` floats of its selected row.
    const auto over_positions = [&](std::int64_t slots, std::int64_t columns) {
      return matmul({{columns, 1, columns}, {slots, 1, row_}, r_.positions(), columns});
    };
    for_weights_ =
        for_each_input_size(r_, [&](std::int64_t size) { return over_positions(rows, size); });
    for_recurrent_weights_ = over_positions(units, units);

    const auto for_state = [&](std::int64_t gates, bool accumulates) {
      return matmul({.left = {units, 1, units},
                     .right = {r_.batch, row_},
                     .terms = gates * units,
                     .result_stride = units,
                     .accumulates = accumulates});
    };
    through_leading_gates_ = for_state(leading_gates(), false);
    if (leading_gates() < r_.gates) through_candidate_ = for_state(1, r_.cell == Cell::gru);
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
      const auto through_candidate = [&] {
        through_candidate_(pass.a, pass.in.recurrent_weights + (2 * r_.units * r_.units),
                           slots + (r_.recurrent_slot(2) * r_.units), from_weights);
      };
      backward_cells(s, step, stream);
      if (r_.cell == Cell::gru_reset_first) {
        through_candidate();
        backward_through_resets(s, step, stream);
      }
      through_leading_gates_(a, in.recurrent_weights, slots, from_weights);
      if (r_.cell == Cell::gru) through_candidate();
    }
    backward_cells(s, -1, stream);
    if (out.hidden != nullptr) copy_or_zero(s.grad_hidden, states, out.hidden, stream);
    if (out.cell != nullptr) copy_or_zero(s.grad_cell, states, out.cell, stream);
  }

  void input_gradient(const Pass& pass, float* result) const {
    const auto& [a, data, layer, in, out, s] = pass;
    for_input_[s.direction][layer == 0 ? 0 : 1](a, in.weights, s.slots, result);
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
      for_weights_[layer == 0 ? 0 : 1](a, selected, s.slots, out.weights);
    }
    if (out.recurrent_weights == nullptr) return;
    select_rows(s, {s.trace, r_.width(), r_.units, true, in.hidden}, selected, stream);
    for (std::int64_t gate = 0; gate < r_.gates; ++gate) {
      if (gate == r_.direct_gates())
        select_rows(s, {s.trace + ((r_.planes - 1) * r_.plane()), r_.width(), r_.units}, selected,
                    stream);
      for_recurrent_weights_(a, selected, s.slots + (r_.recurrent_slot(gate) * r_.units),
                             out.recurrent_weights + (gate * r_.units * r_.units));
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
  /// By direction, since the second adds to what the first wrote.
  std::vector<Matmul> for_input_[2];
  std::vector<Matmul> for_weights_;
  Matmul for_recurrent_weights_;
  /// The matmuls for the state's gradient. Only a GRU has the second.
  Matmul through_leading_gates_, through_candidate_;
  SumPass sum_;
  WorkspacePart sum_parts_;
};

}  // namespace

Run plan_backward(const Problem& problem, Plan& plan, const MatmulPlanner& plan_matmul) {
  return Backward(problem, layers_of(recurrence_of(problem)), plan, plan_matmul);
}

}  // namespace opweave::cuda::rnn
