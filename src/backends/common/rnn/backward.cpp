#include "backends/common/rnn/sweeps.hpp"

namespace opweave::sweeps {
namespace {

class Backward {
 public:
  Backward(const Problem& problem, const RecurrentLayers& r, Plan& plan, Kernels kernels,
           const MatmulPlanner& plan_matmul, Mapper mapper)
      : r_(r),
        k_(std::move(kernels)),
        binding_(problem),
        row_(r.slots() * r.units),
        slots_(plan, checked_mul(r.positions(), row_)),
        selected_(plan, r.positions() * std::max({r.input_size, r.width(), r.result_width()})),
        from_weights_(plan, r.batch * r.hidden_size),
        grad_hidden_(plan, r.batch * r.units),
        grad_cell_(plan, r.batch * r.units),
        sum_(mapper.sum(problem,
                        Descriptor::strided(DType::f32, {r.positions(), r.units}, {row_, 1}),
                        {{DType::f32, {r.units}}})),
        sum_parts_(plan, sum_.workspace) {
    for (int i = 0; i < std::min<std::int64_t>(r.layers - 1, 2); ++i)
      between_[i] = Buffer<float>(plan, r.positions() * r.result_width());
    const auto matmul = [&](const MatmulShape& shape) { return plan_matmul(plan, shape); };
    plan_matmuls(matmul);
    if (!r.projects) return;
    const std::int64_t size = r.hidden_size;
    projection_ = {
        .carried = {plan, r.batch * size},
        .totals = {plan, r.positions() * size},
        .grad_units = {plan, r.plane()},
        .results = {plan, r.positions() * r.result_width()},
        .forward = matmul({{size, r.units}, {r.positions(), r.width()}, r.units, r.result_width()}),
        .backward = matmul({{r.units, 1, r.units}, {r.batch, size}, size, r.width()}),
        .for_weights = matmul({{r.units, 1, r.width()}, {size, 1, size}, r.positions(), r.units})};
  }

  void operator()(const Arguments& a) const {
    const kernels::RecurrentGradientData data = binding_.backward(a);
    const float* above = data.grad;
    for (std::int64_t layer = r_.layers - 1; layer >= 0; --layer) {
      float* const below = layer == 0 ? data.out.x : between_[(layer - 1) % 2].in(a);
      for (std::int64_t direction = 0; direction < r_.directions; ++direction) {
        const auto in = part_of(r_, data.in, layer, direction);
        const float* const trace = data.trace + (layer * r_.planes * r_.plane());
        const Pass pass{
            a,
            data,
            layer,
            in,
            part_of(r_, data.out, layer, direction),
            {{r_, data.lengths, direction, in.peepholes},
             trace + (direction * r_.units),
             r_.cell == Cell::lstm ? in.cell : in.hidden,
             (r_.projects ? projection_.grad_units.in(a) : above) + (direction * r_.units),
             // With a projection, nothing reaches the cells but through it, and these stay zero.
             r_.projects ? grad_hidden_.in(a) : from_weights_.in(a),
             grad_hidden_.in(a),
             grad_cell_.in(a),
             slots_.in(a)}};
        go_back(pass, above + (direction * r_.hidden_size));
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
    kernels::BackwardSweep sweep;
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
    for_recurrent_weights_ = over_positions(units, r_.hidden_size);

    const auto for_state = [&](std::int64_t gates, bool accumulates) {
      return matmul({.left = {r_.hidden_size, 1, r_.hidden_size},
                     .right = {r_.batch, row_},
                     .terms = gates * units,
                     .result_stride = r_.hidden_size,
                     .accumulates = accumulates});
    };
    through_leading_gates_ = for_state(leading_gates(), false);
    if (leading_gates() < r_.gates) through_candidate_ = for_state(1, r_.cell == Cell::gru);
  }

  void go_back(const Pass& pass, const float* grad) const {
    const auto& [a, data, layer, in, out, s] = pass;
    const std::int64_t states = r_.batch * r_.units;
    const std::int64_t hidden = r_.batch * r_.hidden_size;
    const std::int64_t pair = (layer * r_.directions) + s.direction;
    float* const carried = r_.projects ? projection_.carried.in(a) : s.grad_hidden;
    float* const from_weights = from_weights_.in(a);
    k_.copy_or_zero(a, {moved(data.grad_last_hidden, pair * hidden), carried}, hidden);
    if (r_.projects) k_.copy_or_zero(a, {nullptr, s.grad_hidden}, states);
    if (r_.cell == Cell::lstm)
      k_.copy_or_zero(a, {moved(data.grad_last_cell, pair * states), s.grad_cell}, states);
    for (std::int64_t step = r_.steps - 1; step >= 0; --step) {
      const float* const slots = s.slots + (r_.time_of(s.direction, step) * r_.batch * row_);
      const auto through_candidate = [&] {
        through_candidate_(pass.a, pass.in.recurrent_weights + (2 * r_.units * r_.units),
                           slots + (r_.recurrent_slot(2) * r_.units), from_weights);
      };
      if (r_.projects) through_projection(pass, step, grad);
      k_.backward_cells(a, s, step);
      if (r_.cell == Cell::gru_reset_first) {
        through_candidate();
        k_.backward_through_resets(a, s, step);
      }
      through_leading_gates_(a, in.recurrent_weights, slots, from_weights);
      if (r_.cell == Cell::gru) through_candidate();
    }
    if (r_.projects) {
      k_.sum_projected_gradient(a, {s, -1, from_weights, carried, nullptr, nullptr}, hidden);
    } else {
      k_.backward_cells(a, s, -1);
    }
    if (out.hidden != nullptr) k_.copy_or_zero(a, {carried, out.hidden}, hidden);
    if (out.cell != nullptr) k_.copy_or_zero(a, {s.grad_cell, out.cell}, states);
  }

  /// From the gradient of the layer's result to that of the cells' hidden states, for one step.
  void through_projection(const Pass& pass, std::int64_t step, const float* grad) const {
    const auto& [a, data, layer, in, out, s] = pass;
    const std::int64_t position = r_.time_of(s.direction, step) * r_.batch;
    float* const total = projection_.totals.in(a) + (position * r_.hidden_size);
    k_.sum_projected_gradient(a,
                              {s, step, from_weights_.in(a), projection_.carried.in(a),
                               grad + (position * r_.result_width()), total},
                              r_.batch * r_.hidden_size);
    projection_.backward(
        a, in.projection, total,
        projection_.grad_units.in(a) + (position * r_.width()) + (s.direction * r_.units));
  }

  /// A layer's result. The trace has it only before a projection, which is then made again.
  const float* result_of(const Pass& pass, std::int64_t layer) const {
    const float* const traced = pass.data.trace + (layer * r_.planes * r_.plane());
    if (!r_.projects) return traced;
    float* const results = projection_.results.in(pass.a);
    for (std::int64_t d = 0; d < r_.directions; ++d) {
      projection_.forward(pass.a, part_of(r_, pass.data.in, layer, d).projection,
                          traced + (d * r_.units), results + (d * r_.hidden_size));
    }
    return results;
  }

  void select_rows(const Pass& pass, const kernels::RowSelection& rows, float* to) const {
    k_.select_rows(pass.a, {pass.sweep, rows, to}, r_.positions() * rows.columns);
  }

  void input_gradient(const Pass& pass, float* result) const {
    const auto& [a, data, layer, in, out, s] = pass;
    for_input_[s.direction][layer == 0 ? 0 : 1](a, in.weights, s.slots, result);
    // Zero the rows past each sequence's end. Their slots are zero, but zero times a weight that is
    // not finite is NaN.
    if (data.lengths.data != nullptr && s.direction + 1 == r_.directions)
      select_rows(pass, {result, r_.inputs_of(layer), r_.inputs_of(layer)}, result);
  }

  void weight_gradients(const Pass& pass) const {
    const auto& [a, data, layer, in, out, s] = pass;
    float* const selected = selected_.in(a);
    if (out.weights != nullptr) {
      const float* const input = layer == 0 ? data.in.x : result_of(pass, layer - 1);
      select_rows(pass, {input, r_.inputs_of(layer), r_.inputs_of(layer)}, selected);
      for_weights_[layer == 0 ? 0 : 1](a, selected, s.slots, out.weights);
    }
    if (out.projection != nullptr)
      projection_.for_weights(a, s.trace, projection_.totals.in(a), out.projection);
    if (out.recurrent_weights == nullptr) return;
    const float* const states = result_of(pass, layer) + (s.direction * r_.hidden_size);
    select_rows(pass, {states, r_.result_width(), r_.hidden_size, true, in.hidden}, selected);
    for (std::int64_t gate = 0; gate < r_.gates; ++gate) {
      if (gate == r_.direct_gates())
        select_rows(pass, {s.trace + ((r_.planes - 1) * r_.plane()), r_.width(), r_.units},
                    selected);
      for_recurrent_weights_(a, selected, s.slots + (r_.recurrent_slot(gate) * r_.units),
                             out.recurrent_weights + (gate * r_.units * r_.hidden_size));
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
  Kernels k_;
  RecurrentBinding binding_;
  /// The floats in one position's slots.
  std::int64_t row_;
  Buffer<float> slots_, selected_, from_weights_, grad_hidden_, grad_cell_;
  /// Two buffers that hold the gradients of the layers' results alternately.
  Buffer<float> between_[2];
  /// By direction, since the second adds to what the first wrote.
  std::vector<Matmul> for_input_[2];
  std::vector<Matmul> for_weights_;
  Matmul for_recurrent_weights_;
  /// The matmuls for the state's gradient. Only a GRU has the second.
  Matmul through_leading_gates_, through_candidate_;
  struct Projection {
    /// The gradient of the projected state: on its way back, and as summed for each position.
    Buffer<float> carried, totals;
    Buffer<float> grad_units, results;
    Matmul forward, backward, for_weights;
  };
  Projection projection_;
  SumPass sum_;
  WorkspacePart sum_parts_;
};

}  // namespace

Run plan_backward(const Problem& problem, Plan& plan, const Kernels& kernels,
                  const MatmulPlanner& plan_matmul, Mapper mapper) {
  return Backward(problem, layers_of(recurrence_of(problem)), plan, kernels, plan_matmul, mapper);
}

}  // namespace opweave::sweeps
