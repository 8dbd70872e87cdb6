"""Cells in PyTorch's plain operators, since its own layers have no trace, clip or peepholes.

test_recurrent.py compares with those layers.
"""

import torch


def _run(
    cell,
    planes,
    x,
    weights,
    recurrent_weights,
    later_weights,
    bias,
    recurrent_bias,
    states,
    lengths,
    reverse,
    projection=None,
):
    """`cell(pair, from_input, from_state, *states)` gives the next states and its planes."""
    layers, directions, _, units, size = recurrent_weights.shape
    steps, batch, _ = x.shape
    zeros = x.new_zeros(recurrent_weights.shape[:4])
    bias, recurrent_bias = (zeros if b is None else b for b in (bias, recurrent_bias))
    initial = [
        x.new_zeros(layers * directions, batch, n) if s is None else s
        for s, n in zip(states, (size, units), strict=False)
    ]
    last = [state.clone() for state in initial]
    # With the operands in its graph also where there are no steps.
    trace = x.new_zeros(layers, planes, steps, batch, directions, units) + x[:0].sum()
    for layer in range(layers):
        for direction in range(directions):
            pair, row = (layer, direction), layer * directions + direction
            matrices = weights[direction] if layer == 0 else later_weights[layer - 1, direction]

            def from_state(gate, h, pair=pair):
                return recurrent_weights[pair][gate] @ h + recurrent_bias[pair][gate]

            for n in range(batch):
                times = range(steps if lengths is None else lengths[n])
                now = [state[row, n] for state in initial]
                for t in reversed(times) if reverse or direction else times:
                    now, kept = cell(pair, matrices @ x[t, n] + bias[pair], from_state, *now)
                    trace[layer, :, t, n, direction] = torch.stack([now[0], *kept])
                    if projection is not None:
                        now[0] = projection[pair] @ now[0]
                for state, value in zip(last, now, strict=True):
                    state[row, n] = value
        x = trace[layer, 0].clone()
        x = x if projection is None else torch.einsum("tndh,dph->tndp", x, projection[layer])
        x = x.flatten(-2)
    return x, *last, trace.flatten(-2)


def _activation(name, clip=None):
    return lambda x: getattr(torch, name)(x if clip is None else x.clamp(-clip, clip))


def rnn(hidden, clip, activation, **rest):
    def cell(_pair, from_input, from_state, h):
        total = from_input[0] + from_state(0, h)
        return [_activation(activation, clip)(total)], [total]

    return _run(cell, 2, states=[hidden], **rest)


def gru(hidden, clip, activation, gate_activation, linear_before_reset, **rest):
    def cell(_pair, from_input, from_state, h):
        sums = [from_input[gate] + from_state(gate, h) for gate in (0, 1)]
        r, z = map(_activation(gate_activation, clip), sums)
        q = from_state(2, h) if linear_before_reset else r * h
        sums.append(from_input[2] + (r * q if linear_before_reset else from_state(2, q)))
        n = _activation(activation, clip)(sums[2])
        return [n + z * (h - n)], [*sums, q]

    return _run(cell, 5, states=[hidden], **rest)


def lstm(hidden, cell, peepholes, clip, activation, gate_activation, cell_activation, **rest):
    gate = _activation(gate_activation, clip)

    def step(pair, from_input, from_state, h, c):
        i, f, g, o = (from_input[number] + from_state(number, h) for number in range(4))
        if peepholes is not None:
            i, f = i + peepholes[pair][0] * c, f + peepholes[pair][1] * c
        c = gate(f) * c + gate(i) * _activation(activation, clip)(g)
        if peepholes is not None:
            o = o + peepholes[pair][2] * c
        return [gate(o) * _activation(cell_activation)(c), c], [i, f, g, o, c]

    return _run(step, 6, states=[hidden, cell], **rest)


OPERATORS = {"projected_lstm": lstm}
