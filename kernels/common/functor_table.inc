// OW_FUNCTOR(name, the values that it takes, (inputs), result), for functors.inc.
// `s` holds the run-time scalars, in the order of the operator's options. `g` is the gradient of
// the forward result `y`. A comparison with NaN is false, so the order of a `select` decides where
// NaN goes, and each follows PyTorch.

// clang-format off

// Activations
OW_FUNCTOR(relu,        numbers, (V x), zero_if(x < 0, x))
OW_FUNCTOR(relu6,       floats,  (V x), clamp(x, 0, 6))
OW_FUNCTOR(clamp,       numbers, (V x), clamp(x, s[0], s[1]))
OW_FUNCTOR(leaky_relu,  floats,  (V x), select(x > 0, x, x * constant(x, s[0])))
OW_FUNCTOR(elu,         floats,  (V x), elu(x, s[0], s[1], s[2]))
OW_FUNCTOR(gelu,        floats,  (V x), x * normal_cdf(x))
OW_FUNCTOR(gelu_tanh,   floats,  (V x), x * gelu_gate(x).value)
OW_FUNCTOR(silu,        floats,  (V x), x * logistic(x).value)
OW_FUNCTOR(sigmoid,     floats,  (V x), logistic(x).value)
OW_FUNCTOR(tanh,        floats,  (V x), tanh(x))
OW_FUNCTOR(hardswish,   floats,  (V x), x * hardsigmoid(x))
OW_FUNCTOR(hardsigmoid, floats,  (V x), hardsigmoid(x))
OW_FUNCTOR(softplus,    floats,  (V x), softplus(x, s[0], s[1]))
OW_FUNCTOR(mish,        floats,  (V x), x * mish_gate(x).value)

OW_FUNCTOR(relu_backward,        floats, (V g, V y), zero_if(y <= 0, g))
OW_FUNCTOR(clamp_backward,       floats, (V g, V x), zero_if(is_clamped(x, s[0], s[1]), g))
OW_FUNCTOR(leaky_relu_backward,  floats, (V g, V x), select(x > 0, g, g * constant(x, s[0])))
OW_FUNCTOR(elu_backward,         floats, (V g, V x), g * elu_slope(x, s[0], s[1], s[2]))
OW_FUNCTOR(gelu_backward,        floats, (V g, V x), g * gated_slope(x, normal_gate(x)))
OW_FUNCTOR(gelu_tanh_backward,   floats, (V g, V x), g * gated_slope(x, gelu_gate(x)))
OW_FUNCTOR(silu_backward,        floats, (V g, V x), g * gated_slope(x, logistic(x)))
OW_FUNCTOR(sigmoid_backward,     floats, (V g, V y), g * (1 - y) * y)
OW_FUNCTOR(tanh_backward,        floats, (V g, V y), g * (1 - y) * (1 + y))
OW_FUNCTOR(hardswish_backward,   floats, (V g, V x), hardswish_backward(g, x))
OW_FUNCTOR(hardsigmoid_backward, floats, (V g, V x), zero_if(is_clamped(x, -3, 3), g / 6))
OW_FUNCTOR(softplus_backward,    floats, (V g, V x), g * softplus_slope(x, s[0], s[1]))
OW_FUNCTOR(mish_backward,        floats, (V g, V x), g * gated_slope(x, mish_gate(x)))

// Unary mathematics
OW_FUNCTOR(neg,        numbers, (V x), -x)
OW_FUNCTOR(abs,        numbers, (V x), abs(x))
OW_FUNCTOR(sign,       numbers, (V x), sign(x))
OW_FUNCTOR(floor,      numbers, (V x), floor(x))
OW_FUNCTOR(ceil,       numbers, (V x), ceil(x))
OW_FUNCTOR(round,      numbers, (V x), rint(x))
OW_FUNCTOR(trunc,      numbers, (V x), trunc(x))
OW_FUNCTOR(exp,        floats,  (V x), exp(x))
OW_FUNCTOR(expm1,      floats,  (V x), expm1(x))
OW_FUNCTOR(log,        floats,  (V x), log(x))
OW_FUNCTOR(log1p,      floats,  (V x), log1p(x))
OW_FUNCTOR(sqrt,       floats,  (V x), sqrt(x))
OW_FUNCTOR(rsqrt,      floats,  (V x), 1 / sqrt(x))
OW_FUNCTOR(reciprocal, floats,  (V x), 1 / x)
OW_FUNCTOR(erf,        floats,  (V x), erf(x))
OW_FUNCTOR(sin,        floats,  (V x), sin(x))
OW_FUNCTOR(cos,        floats,  (V x), cos(x))

OW_FUNCTOR(neg_backward,        floats, (V g),      -g)
OW_FUNCTOR(abs_backward,        floats, (V g, V x), g * sign(x))
OW_FUNCTOR(exp_backward,        floats, (V g, V y), g * y)
OW_FUNCTOR(expm1_backward,      floats, (V g, V y), g * (y + 1))
OW_FUNCTOR(log_backward,        floats, (V g, V x), g / x)
OW_FUNCTOR(log1p_backward,      floats, (V g, V x), g / (x + 1))
OW_FUNCTOR(sqrt_backward,       floats, (V g, V y), g / (2 * y))
OW_FUNCTOR(rsqrt_backward,      floats, (V g, V y), g * (y / -2 * y * y))
OW_FUNCTOR(reciprocal_backward, floats, (V g, V y), -g * (y * y))
OW_FUNCTOR(erf_backward,        floats, (V g, V x), g * erf_slope(x))
OW_FUNCTOR(sin_backward,        floats, (V g, V x), g * cos(x))
OW_FUNCTOR(cos_backward,        floats, (V g, V x), -g * sin(x))

// Arithmetic
OW_FUNCTOR(add,       numbers, (V a, V b),           a + b)
OW_FUNCTOR(add3,      numbers, (V a, V b, V c),      a + b + c)
OW_FUNCTOR(add4,      numbers, (V a, V b, V c, V d), a + b + c + d)
OW_FUNCTOR(sub,       numbers, (V a, V b),           a - b)
OW_FUNCTOR(mul,       numbers, (V a, V b),           a * b)
OW_FUNCTOR(div,       numbers, (V a, V b),           divide(a, b))
OW_FUNCTOR(fmod,      numbers, (V a, V b),           fmod(a, b))
OW_FUNCTOR(remainder, numbers, (V a, V b),           remainder(a, b))
OW_FUNCTOR(pow,       numbers, (V a, V b),           pow(a, b))
OW_FUNCTOR(minimum,   numbers, (V a, V b),           minimum(a, b))
OW_FUNCTOR(maximum,   numbers, (V a, V b),           maximum(a, b))
OW_FUNCTOR(prelu,     floats,  (V x, V w),           select(x > 0, x, x * w))
OW_FUNCTOR(where,     numbers, (V c, V a, V b),      select(c != 0, a, b))

// The terms of their gradients, where no other functor gives them
OW_FUNCTOR(div_grad_b,         floats, (V g, V a, V b), -g * (a / b / b))
OW_FUNCTOR(fmod_grad_b,        floats, (V g, V a, V b), -g * quotient(a, b, false))
OW_FUNCTOR(remainder_grad_b,   floats, (V g, V a, V b), -g * quotient(a, b, true))
OW_FUNCTOR(pow_grad_a,         floats, (V g, V a, V b), zero_if(b == 0, g * (b * pow(a, b - 1))))
OW_FUNCTOR(pow_grad_b,         floats, (V g, V a, V b), g * pow_exponent_slope(a, b))
OW_FUNCTOR(maximum_grad_a,     floats, (V g, V a, V b), zero_if(a < b, select(a == b, g / 2, g)))
OW_FUNCTOR(prelu_grad_x,       floats, (V g, V x, V w), select(x > 0, g, g * w))
OW_FUNCTOR(prelu_grad_weights, floats, (V g, V x),      zero_if(x > 0, g * x))
OW_FUNCTOR(where_grad_a,       floats, (V g, V c),      zero_if(c == 0, g))
OW_FUNCTOR(where_grad_b,       floats, (V g, V c),      zero_if(c != 0, g))

// The mean squared error and its gradients
OW_FUNCTOR(squared_difference, floats, (V a, V b),      (a - b) * (a - b))
OW_FUNCTOR(scaled_difference,  floats, (V g, V a, V b), constant(g, s[0]) * (a - b) * g)

// Predicates, which give 1 or 0
OW_FUNCTOR(is_nan,        numbers, (V x),      indicator<V>(isnan(x)))
OW_FUNCTOR(is_inf,        numbers, (V x),      indicator<V>(isinf(x)))
OW_FUNCTOR(logical_not,   numbers, (V x),      indicator<V>(x == 0))
OW_FUNCTOR(logical_and,   numbers, (V a, V b), indicator<V>(!(a == 0 || b == 0)))
OW_FUNCTOR(logical_or,    numbers, (V a, V b), indicator<V>(!(a == 0 && b == 0)))
OW_FUNCTOR(logical_xor,   numbers, (V a, V b), abs(indicator<V>(a == 0) - indicator<V>(b == 0)))
OW_FUNCTOR(equal,         numbers, (V a, V b), indicator<V>(a == b))
OW_FUNCTOR(not_equal,     numbers, (V a, V b), indicator<V>(!(a == b)))
OW_FUNCTOR(less,          numbers, (V a, V b), indicator<V>(a < b))
OW_FUNCTOR(less_equal,    numbers, (V a, V b), indicator<V>(a <= b))
OW_FUNCTOR(greater,       numbers, (V a, V b), indicator<V>(a > b))
OW_FUNCTOR(greater_equal, numbers, (V a, V b), indicator<V>(a >= b))

// Bits
OW_FUNCTOR(bitwise_not, integers, (V x),      ~x)
OW_FUNCTOR(bitwise_and, integers, (V a, V b), a & b)
OW_FUNCTOR(bitwise_or,  integers, (V a, V b), a | b)
OW_FUNCTOR(bitwise_xor, integers, (V a, V b), a ^ b)

// clang-format on
