// The elementwise part of a recurrent step (see recurrent.hpp), which runs between the matmuls, for
// one unit or one vector of units. Include this after formulas.inc. An Access has `load(from)` and
// `store(value, to)`.

template <class V>
OW_HOST_DEVICE V activate(CellActivation function, V x) {
  if (function == CellActivation::sigmoid) return logistic(x).value;
  return function == CellActivation::tanh ? tanh(x) : zero_if(x < 0, x);
}

/// The gradient of an activation's argument, given its value `y` and the gradient of that.
template <class V>
OW_HOST_DEVICE V through(CellActivation function, V y, V grad) {
  if (function == CellActivation::sigmoid) return grad * (1 - y) * y;
  return function == CellActivation::tanh ? grad * (1 - (y * y)) : zero_if(y <= 0, grad);
}

template <class V>
struct CellGate {
  OW_HOST_DEVICE CellGate(const RecurrentLayers& r, CellActivation activation, V total)
      : function(activation),
        sum(total),
        value(activate(activation, r.clips ? clamp(total, -r.clip, r.clip) : total)) {}

  /// From the gradient of the value to that of the sum.
  OW_HOST_DEVICE V back(const RecurrentLayers& r, V grad) const {
    const V unclipped = through(function, value, grad);
    return r.clips ? zero_if(is_clamped(sum, -r.clip, r.clip), unclipped) : unclipped;
  }

  CellActivation function;
  V sum;
  V value;
};

/// The first half of the step of a GRU that resets first. The candidate's matmul follows it.
template <class Access>
OW_HOST_DEVICE void reset_state(const RecurrentLayers& r, const CellStep& s, std::int64_t i,
                                Access access) {
  const CellGate reset(r, r.gate_activation,
                       access.load(s.from_input + i) + access.load(s.from_state + i));
  access.store(reset.value * access.load(s.before + i), s.cell + i);
}

/// One forward step of the cell, given the results of its matmuls.
template <class Access>
OW_HOST_DEVICE void forward_step(const RecurrentLayers& r, const CellStep& s, std::int64_t i,
                                 Access access) {
  using V = decltype(access.load(s.before));
  const auto from_input = [&](int g) {
    return access.load(s.from_input + (g * s.gate_stride) + i);
  };
  const auto from_state = [&](int g) {
    return access.load(s.from_state + (g * s.gate_stride) + i);
  };
  const auto keep = [&](int plane, V value) {
    if (s.trace != nullptr) access.store(value, s.trace + (plane * r.plane()) + i);
  };
  const auto gate = [&](int g, CellActivation function, V sum) {
    keep(1 + g, sum);
    return CellGate(r, function, sum).value;
  };
  const auto finish = [&](V hidden) {
    keep(0, hidden);
    access.store(hidden, s.hidden + i);
  };

  if (r.cell == Cell::rnn) return finish(gate(0, r.activation, from_input(0) + from_state(0)));
  if (r.cell == Cell::lstm) {
    const auto peeping = [&](int g, int peephole, V cell) {
      V sum = from_input(g) + from_state(g);
      if (s.peepholes != nullptr)
        sum = sum + (access.load(s.peepholes + (peephole * r.units) + i) * cell);
      return gate(g, r.gate_activation, sum);
    };
    const V before = access.load(s.cell + i);
    const V cell = (peeping(1, 1, before) * before) +
                   (peeping(0, 0, before) * gate(2, r.activation, from_input(2) + from_state(2)));
    keep(5, cell);
    access.store(cell, s.cell + i);
    return finish(peeping(3, 2, cell) * activate(r.cell_activation, cell));
  }
  const V before = access.load(s.before + i);
  const V reset = gate(0, r.gate_activation, from_input(0) + from_state(0));
  const V update = gate(1, r.gate_activation, from_input(1) + from_state(1));
  const bool resets_first = r.cell == Cell::gru_reset_first;
  const V candidate =
      gate(2, r.activation, from_input(2) + (resets_first ? from_state(2) : reset * from_state(2)));
  keep(4, resets_first ? reset * before : from_state(2));
  finish(candidate + (update * (before - candidate)));
}

/// One backward step of the cell, which fills the slots. For a GRU that resets first it leaves out
/// the reset gate, which `backward_through_reset` does once `grad_q` is known.
template <class Access>
OW_HOST_DEVICE void backward_step(const RecurrentLayers& r, const CellGradientStep& s,
                                  std::int64_t i, Access access) {
  using V = decltype(access.load(s.grad));
  const auto saved = [&](int plane) { return access.load(s.trace + (plane * r.plane()) + i); };
  const auto leave = [&](int slot, V value) {
    access.store(value, s.slots + (slot * r.units) + i);
  };
  const V grad = access.load(s.grad + i) + access.load(s.grad_hidden + i);
  const V zero = constant(grad, 0);
  access.store(zero, s.grad_hidden + i);
  if (r.cell == Cell::rnn) return leave(0, CellGate(r, r.activation, saved(1)).back(r, grad));

  const V before = s.before != nullptr ? access.load(s.before + i) : zero;
  const CellGate first(r, r.gate_activation, saved(1));
  const CellGate second(r, r.gate_activation, saved(2));
  const CellGate candidate(r, r.activation, saved(3));
  if (r.cell != Cell::lstm) {
    const V grad_candidate = candidate.back(r, grad * (1 - second.value));
    leave(1, second.back(r, grad * (before - candidate.value)));
    leave(2, grad_candidate);
    access.store(grad * second.value, s.grad_hidden + i);
    if (r.cell == Cell::gru_reset_first) return;
    leave(0, first.back(r, grad_candidate * saved(4)));
    return leave(3, grad_candidate * first.value);
  }

  // Gives `grad_cell` with what reaches it through the gate's peephole.
  const auto peeping = [&](int g, int peephole, V cell, V grad_sum, V grad_cell) {
    leave(g, grad_sum);
    if (s.peepholes == nullptr) return grad_cell;
    leave(4 + peephole, grad_sum * cell);
    return grad_cell + (grad_sum * access.load(s.peepholes + (peephole * r.units) + i));
  };
  const CellGate output(r, r.gate_activation, saved(4));
  const V squashed = activate(r.cell_activation, saved(5));
  const V grad_after = peeping(
      3, 2, saved(5), output.back(r, grad * squashed),
      access.load(s.grad_cell + i) + through(r.cell_activation, squashed, grad * output.value));
  leave(2, candidate.back(r, grad_after * first.value));
  V grad_before = grad_after * second.value;
  grad_before = peeping(0, 0, before, first.back(r, grad_after * candidate.value), grad_before);
  grad_before = peeping(1, 1, before, second.back(r, grad_after * before), grad_before);
  access.store(grad_before, s.grad_cell + i);
}

template <class Access>
OW_HOST_DEVICE void backward_through_reset(const RecurrentLayers& r, const CellGradientStep& s,
                                           std::int64_t i, Access access) {
  const CellGate reset(r, r.gate_activation, access.load(s.trace + r.plane() + i));
  const auto grad_q = access.load(s.grad_q + i);
  const auto before = s.before != nullptr ? access.load(s.before + i) : constant(grad_q, 0);
  access.store(reset.back(r, grad_q * before), s.slots + i);
  access.store(access.load(s.grad_hidden + i) + (grad_q * reset.value), s.grad_hidden + i);
}
