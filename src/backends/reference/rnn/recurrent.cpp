#include "ops/rnn/recurrent.hpp"

#include <cmath>

#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

using R = Recurrence;
using Values = Tensor<double>::Values;

/// The line along the last axis at this index of the others.
auto line(Tensor<double>& tensor, Dims index) {
  index.push_back(0);
  return tensor.values.segment(tensor.position(index), tensor.shape.back());
}

/// The matrix of the last two axes at this index of the others.
Eigen::Map<Matrix> matrix_at(Tensor<double>& tensor, Dims index) {
  index.append(Dims{0, 0});
  return {&tensor[index], tensor.shape[index.size() - 2], tensor.shape.back()};
}

Values activate(RecurrentActivation function, const Values& x) {
  return x.unaryExpr([function](double v) {
    if (function == RecurrentActivation::sigmoid) return 1 / (1 + std::exp(-v));
    return function == RecurrentActivation::tanh ? std::tanh(v) : v < 0 ? 0 : v;
  });
}

/// The gradient of an activation's argument, given its value `y` and the gradient of that.
Values through(RecurrentActivation function, const Values& y, const Values& grad) {
  if (function == RecurrentActivation::sigmoid) return grad * (1 - y) * y;
  if (function == RecurrentActivation::tanh) return grad * (1 - (y * y));
  return (y <= 0).select(0, grad);
}

/// The pass of one sequence through one direction of one layer.
class Pass {
 public:
  Pass(Real& call, const Recurrence& r, std::int64_t layer, std::int64_t direction,
       std::int64_t sequence)
      : call_(call), r_(r), layer_(layer), direction_(direction), sequence_(sequence) {}

 protected:
  Tensor<double>& input(R::Operand operand) { return call_.in[r_.inputs[operand]]; }

  /// The sequence's time indices, in the order in which this direction visits them.
  std::vector<std::int64_t> times() {
    const auto length =
        r_.has(R::lengths) ? static_cast<std::int64_t>(input(R::lengths)[sequence_]) : r_.steps;
    std::vector<std::int64_t> all(length);
    for (std::int64_t i = 0; i < length; ++i)
      all[i] = r_.options.reverse || direction_ == 1 ? length - 1 - i : i;
    return all;
  }

  Dims state_index() const { return {(layer_ * r_.directions) + direction_, sequence_}; }
  Dims gate_index(std::int64_t gate) const { return {layer_, direction_, gate}; }
  Values line_or_zeros(R::Operand operand, const Dims& index) {
    const bool is_hidden = operand == R::hidden || operand == R::grad_last_hidden;
    if (!r_.has(operand)) return Values::Zero(is_hidden ? r_.hidden_size : r_.units);
    return line(input(operand), index);
  }

  R::Operand input_weights() const { return layer_ == 0 ? R::weights : R::later_weights; }
  /// A gate's matrix in this layer's input weights, or in their gradient.
  Eigen::Map<Matrix> input_matrix(Tensor<double>& weights, std::int64_t gate) const {
    return matrix_at(weights,
                     layer_ == 0 ? Dims{direction_, gate} : Dims{layer_ - 1, direction_, gate});
  }

  auto traced(Tensor<double>& trace, std::int64_t plane, std::int64_t t) const {
    return line(trace, {layer_, plane, t, sequence_}).segment(direction_ * r_.units, r_.units);
  }

  /// The layer's input at time `t`.
  Values layer_input(Tensor<double>& trace, std::int64_t t) {
    if (layer_ == 0) return line(input(R::x), {t, sequence_});
    Values states(r_.directions * r_.hidden_size);
    for (std::int64_t d = 0; d < r_.directions; ++d) {
      Pass below(call_, r_, layer_ - 1, d, sequence_);
      states.segment(d * r_.hidden_size, r_.hidden_size) =
          below.projected(below.traced(trace, 0, t));
    }
    return states;
  }
  Values projected(const Values& units) {
    if (!r_.has(R::projection)) return units;
    return matrix_at(input(R::projection), {layer_, direction_})
        .lazyProduct(units.matrix())
        .array();
  }
  /// This direction's part of a result, or of its gradient.
  auto own_part(Tensor<double>& result, std::int64_t t) const {
    return line(result, {t, sequence_}).segment(direction_ * r_.hidden_size, r_.hidden_size);
  }

  RecurrentActivation activation_of(std::int64_t gate) const {
    const bool is_candidate = r_.kind == R::Cell::rnn || gate == 2;
    return is_candidate ? r_.options.activation : r_.options.gate_activation;
  }
  Values gate_of(std::int64_t gate, const Values& sum) const {
    if (!r_.options.clip) return activate(activation_of(gate), sum);
    const double clip = *r_.options.clip;
    return activate(activation_of(gate),
                    (sum > clip).select(clip, (sum < -clip).select(-clip, sum)));
  }

  Real& call_;
  const Recurrence& r_;
  std::int64_t layer_;
  std::int64_t direction_;
  std::int64_t sequence_;
};

class Forward : Pass {
 public:
  using Pass::Pass;

  void run() {
    h_ = line_or_zeros(R::hidden, state_index());
    c_ = line_or_zeros(R::cell, state_index());
    for (const std::int64_t t : times()) {
      t_ = t;
      x_ = layer_input(call_.out.back(), t);
      if (r_.kind == R::Cell::rnn) {
        h_ = gate(0, sum(0));
      } else {
        r_.kind == R::Cell::lstm ? lstm_step() : gru_step();
      }
      keep(0, h_);
      h_ = projected(h_);
      if (layer_ + 1 == r_.layers) own_part(call_.out[0], t) = h_;
    }
    line(call_.out[1], state_index()) = h_;
    if (r_.kind == R::Cell::lstm) line(call_.out[2], state_index()) = c_;
  }

 private:
  void keep(std::int64_t plane, const Values& values) {
    traced(call_.out.back(), plane, t_) = values;
  }

  Values from_input(std::int64_t gate) {
    return input_matrix(input(input_weights()), gate).lazyProduct(x_.matrix()).array() +
           line_or_zeros(R::bias, gate_index(gate));
  }
  Values from_state(std::int64_t gate, const Values& state) {
    return matrix_at(input(R::recurrent_weights), gate_index(gate))
               .lazyProduct(state.matrix())
               .array() +
           line_or_zeros(R::recurrent_bias, gate_index(gate));
  }
  Values sum(std::int64_t gate) { return from_input(gate) + from_state(gate, h_); }
  Values gate(std::int64_t number, const Values& sum) {
    keep(1 + number, sum);
    return gate_of(number, sum);
  }

  void gru_step() {
    const Values r = gate(0, sum(0));
    const Values z = gate(1, sum(1));
    const bool resets_first = r_.kind == R::Cell::gru_reset_first;
    const Values q = resets_first ? Values(r * h_) : from_state(2, h_);
    const Values n = gate(2, from_input(2) + (resets_first ? from_state(2, q) : Values(r * q)));
    keep(4, q);
    h_ = n + (z * (h_ - n));
  }

  void lstm_step() {
    const auto peeping = [&](std::int64_t number, std::int64_t peephole) {
      Values total = sum(number);
      if (r_.has(R::peepholes)) total += line(input(R::peepholes), gate_index(peephole)) * c_;
      return gate(number, total);
    };
    const Values i = peeping(0, 0);
    const Values f = peeping(1, 1);
    c_ = (f * c_) + (i * gate(2, sum(2)));
    keep(5, c_);
    h_ = peeping(3, 2) * activate(r_.options.cell_activation, c_);
  }

  std::int64_t t_ = 0;
  Values x_, h_, c_;
};

class Backward : Pass {
 public:
  using Pass::Pass;

  /// `above` is the gradient of the layer's result, and `below` gets that of its input.
  void run(Tensor<double>& above, Tensor<double>& below) {
    grad_h_ = line_or_zeros(R::grad_last_hidden, state_index());
    grad_c_ = line_or_zeros(R::grad_last_cell, state_index());
    const std::vector<std::int64_t> order = times();
    for (std::int64_t step = std::ssize(order) - 1; step >= 0; --step) {
      const auto before = [&](R::Operand initial, std::int64_t plane) -> Values {
        if (step == 0) return line_or_zeros(initial, state_index());
        const Values state = traced(input(R::trace), plane, order[step - 1]);
        return initial == R::hidden ? projected(state) : state;
      };
      t_ = order[step];
      x_ = layer_input(input(R::trace), t_);
      h_ = before(R::hidden, 0);
      grad_x_ = Values::Zero(x_.size());
      const Values grad = through_projection(grad_h_ + own_part(above, t_));
      grad_h_.setZero();
      if (r_.kind == R::Cell::rnn) {
        into_sum(0, through_gate(0, grad));
      } else {
        r_.kind == R::Cell::lstm ? lstm_step(grad, before(R::cell, 5)) : gru_step(grad);
      }
      line(below, {t_, sequence_}) += grad_x_;
    }
    add_to(R::hidden, state_index(), grad_h_);
    add_to(R::cell, state_index(), grad_c_);
  }

 private:
  Values saved(std::int64_t plane) { return traced(input(R::trace), plane, t_); }
  Values gate(std::int64_t number) { return gate_of(number, saved(1 + number)); }
  /// From the gradient of a gate to that of its sum.
  Values through_gate(std::int64_t number, const Values& grad) {
    Values result = through(activation_of(number), gate(number), grad);
    if (r_.options.clip) result = (saved(1 + number).abs() < *r_.options.clip).select(result, 0);
    return result;
  }

  Values through_projection(const Values& grad) {
    if (!r_.has(R::projection)) return grad;
    const Dims at = {layer_, direction_};
    matrix_at(call_.out[R::projection], at) +=
        grad.matrix().lazyProduct(saved(0).matrix().transpose());
    return matrix_at(input(R::projection), at).transpose().lazyProduct(grad.matrix()).array();
  }

  void add_to(R::Operand operand, const Dims& index, const Values& grad) {
    if (r_.has(operand)) line(call_.out[operand], index) += grad;
  }
  void into_input(std::int64_t gate, const Values& grad) {
    add_to(R::bias, gate_index(gate), grad);
    input_matrix(call_.out[input_weights()], gate) +=
        grad.matrix().lazyProduct(x_.matrix().transpose());
    grad_x_ +=
        input_matrix(input(input_weights()), gate).transpose().lazyProduct(grad.matrix()).array();
  }
  /// Adds to the gradients of the recurrent weights and bias, and returns the gradient of `state`.
  Values into_state(std::int64_t gate, const Values& state, const Values& grad) {
    add_to(R::recurrent_bias, gate_index(gate), grad);
    matrix_at(call_.out[R::recurrent_weights], gate_index(gate)) +=
        grad.matrix().lazyProduct(state.matrix().transpose());
    return matrix_at(input(R::recurrent_weights), gate_index(gate))
        .transpose()
        .lazyProduct(grad.matrix())
        .array();
  }
  void into_sum(std::int64_t gate, const Values& grad) {
    into_input(gate, grad);
    grad_h_ += into_state(gate, h_, grad);
  }

  void gru_step(const Values& grad) {
    const Values r = gate(0);
    const Values z = gate(1);
    const Values q = saved(4);
    const Values grad_n = through_gate(2, grad * (1 - z));
    grad_h_ += grad * z;
    into_sum(1, through_gate(1, grad * (h_ - gate(2))));
    into_input(2, grad_n);
    if (r_.kind == R::Cell::gru_reset_first) {
      const Values grad_q = into_state(2, q, grad_n);
      grad_h_ += grad_q * r;
      into_sum(0, through_gate(0, grad_q * h_));
    } else {
      grad_h_ += into_state(2, h_, grad_n * r);
      into_sum(0, through_gate(0, grad_n * q));
    }
  }

  void lstm_step(const Values& grad, const Values& c_before) {
    const auto into_peeping = [&](std::int64_t number, std::int64_t peephole, const Values& cell,
                                  const Values& grad_gate) {
      const Values grad_sum = through_gate(number, grad_gate);
      into_sum(number, grad_sum);
      add_to(R::peepholes, gate_index(peephole), grad_sum * cell);
      if (r_.has(R::peepholes))
        grad_c_ += grad_sum * line(input(R::peepholes), gate_index(peephole));
    };
    const Values squashed = activate(r_.options.cell_activation, saved(5));
    grad_c_ += through(r_.options.cell_activation, squashed, grad * gate(3));
    into_peeping(3, 2, saved(5), grad * squashed);
    const Values grad_after = grad_c_;
    grad_c_ *= gate(1);
    into_peeping(0, 0, c_before, grad_after * gate(2));
    into_peeping(1, 1, c_before, grad_after * c_before);
    into_sum(2, through_gate(2, grad_after * gate(0)));
  }

  std::int64_t t_ = 0;
  Values x_, h_;
  Values grad_x_, grad_h_, grad_c_;
};

Recurrence with_checked_lengths(const Real& call) {
  const Recurrence r = recurrence_of(call.problem);
  for (std::int64_t n = 0; r.has(R::lengths) && n < r.batch; ++n) {
    const double length = call.in[r.inputs[R::lengths]].values(n);
    // The greatest i64 rounds up to a double that is out of i64's range.
    if (length < 0 || length > static_cast<double>(r.steps))
      r.reject(static_cast<std::int64_t>(std::min(length, std::nextafter(0x1p63, 0))), n);
  }
  return r;
}

void forward(Real& call) {
  const Recurrence r = with_checked_lengths(call);
  for_each_index({r.layers, r.directions, r.batch},
                 [&](const Dims& at) { Forward(call, r, at[0], at[1], at[2]).run(); });
}

void backward(Real& call) {
  const Recurrence r = with_checked_lengths(call);
  Tensor<double> above = call.in[r.inputs[R::grad]];
  for (std::int64_t layer = r.layers - 1; layer >= 0; --layer) {
    Tensor<double> below(layer == 0 ? call.out[R::x].shape : above.shape);
    for_each_index({r.directions, r.batch}, [&](const Dims& at) {
      Backward(call, r, layer, at[0], at[1]).run(above, below);
    });
    above = below;
  }
  call.out[R::x] = above;
}

}  // namespace

void add_rnn_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"rnn", "gru", "lstm", "projected_lstm"}) {
    kernels.push_back(kernel(op, forward));
    kernels.push_back(kernel(op + "_backward", backward));
  }
}

}  // namespace opweave::reference
