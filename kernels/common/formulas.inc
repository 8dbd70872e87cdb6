// The formulas that do not fit in a row of functor_table.inc. They are arranged to keep their
// relative accuracy in the tails, where the textbook forms overflow or cancel.

template <class Condition, class V>
OW_HOST_DEVICE V zero_if(Condition condition, V x) {
  return select(condition, constant(x, 0), x);
}

template <class V, class Condition>
OW_HOST_DEVICE V indicator(Condition condition) {
  return select(condition, constant(V{}, 1), constant(V{}, 0));
}

template <class V>
OW_HOST_DEVICE V sign(V x) {
  return indicator<V>(x > 0) - indicator<V>(x < 0);
}

template <class V>
OW_HOST_DEVICE V clamp(V x, double low, double high) {
  return minimum(maximum(x, constant(x, low)), constant(x, high));
}

/// Where `clamp` passes no gradient. A bound of NaN stands for none.
template <class V>
OW_HOST_DEVICE auto is_clamped(V x, double low, double high) {
  return x <= constant(x, low) || x >= constant(x, high) || isnan(x);
}

template <class V>
OW_HOST_DEVICE V hardsigmoid(V x) {
  return clamp(x + 3, 0, 6) / 6;
}

template <class V>
OW_HOST_DEVICE V hardswish_backward(V grad, V x) {
  return zero_if(x <= -3, select(x < 3, grad * ((x + 1.5F) / 3), grad));
}

/// The relative correction to exp(z) or exp(-z) for the rounding of `z`, which is
/// `linear * x + cubic * x^3`. Without it they would be off by about `z` ulp.
template <class V>
OW_HOST_DEVICE V exponent_error(V z, V x, double linear, double cubic = 0) {
  return select(abs(z) < 200, rounding_error(z, x, linear, cubic), constant(x, 0));
}

template <class V>
OW_HOST_DEVICE V elu(V x, double alpha, double scale, double input_scale) {
  return select(x > 0, x * constant(x, scale),
                expm1(x * constant(x, input_scale)) * constant(x, alpha * scale));
}

template <class V>
OW_HOST_DEVICE V elu_slope(V x, double alpha, double scale, double input_scale) {
  const V z = x * constant(x, input_scale);
  const V growth = exp(z) * (1 + exponent_error(z, x, input_scale));
  return select(x <= 0, growth * constant(x, alpha * scale * input_scale), constant(x, scale));
}

/// A function that rises from 0 to 1, with its derivative. An activation is `x` times the value.
template <class V>
struct Gate {
  V value;
  V slope;
};

template <class V>
OW_HOST_DEVICE V gated_slope(V x, const Gate<V>& gate) {
  return gate.value + (x * gate.slope);
}

template <class V>
OW_HOST_DEVICE Gate<V> logistic(V x) {
  const V small = exp_of_minus_abs(x);
  const V sum = 1 + small;
  return {select(x < 0, small, constant(x, 1)) / sum, small / (sum * sum)};
}

/// logistic(linear * x + cubic * x^3).
template <class V>
OW_HOST_DEVICE Gate<V> logistic_of_cubic(V x, double linear, double cubic) {
  const V z = x * (constant(x, linear) + (constant(x, cubic) * x * x));
  const V error = exponent_error(z, x, linear, cubic);
  const Gate<V> gate = logistic(z);
  return {gate.value + (gate.value * (1 - gate.value) * error),
          gate.slope * (1 + ((1 - (2 * gate.value)) * error)) *
              (constant(x, linear) + (constant(x, 3 * cubic) * x * x))};
}

template <class V>
OW_HOST_DEVICE Gate<V> normal_gate(V x) {
  return {normal_cdf(x), gaussian(x) * constant(x, std::numbers::inv_sqrtpi / std::numbers::sqrt2)};
}

/// (1 + tanh(u)) / 2 is logistic(2u). The clamp keeps the cube finite, and loses nothing.
template <class V>
OW_HOST_DEVICE Gate<V> gelu_gate(V x) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return logistic_of_cubic(clamp(x, -30, 30), kLinear, 0.044715 * kLinear);
}

/// tanh(softplus(x)), which is rational in exp(x), and is 1 from 20 on even in double.
template <class V>
OW_HOST_DEVICE Gate<V> mish_gate(V x) {
  const V e = exp(minimum(x, constant(x, 20)));
  const V n = e * (e + 2);
  return {n / (n + 2), zero_if(x > 20, 4 * e * (e + 1) / ((n + 2) * (n + 2)))};
}

template <class V>
OW_HOST_DEVICE V softplus(V x, double beta, double threshold) {
  const V z = x * constant(x, beta);
  const V small = exp_of_minus_abs(z) * (1 + zero_if(z > 0, exponent_error(z, x, beta)));
  return select(z > constant(x, threshold), x,
                (zero_if(z < 0, z) + log1p(small)) / constant(x, beta));
}

template <class V>
OW_HOST_DEVICE V softplus_slope(V x, double beta, double threshold) {
  const V z = x * constant(x, beta);
  return select(z > constant(x, threshold), constant(x, 1),
                logistic(z).value * (1 + zero_if(z > 0, exponent_error(z, x, beta))));
}

template <class V>
OW_HOST_DEVICE V erf_slope(V x) {
  const V root = gaussian(x);
  return root * constant(x, 2 * std::numbers::inv_sqrtpi) * root;
}

/// sqrt(x^2 + 1). From 1e9 on the 1 is lost even in double, and the square could overflow.
template <class V>
OW_HOST_DEVICE V hypot_with_one(V x) {
  return select(abs(x) > 1e9F, abs(x), sqrt((x * x) + 1));
}

/// The derivative of atan2(y, x) by `y`, which is x / (x^2 + y^2), and 0 at the origin. Scaling by
/// a power of two keeps the squares within a float's range.
template <class V>
OW_HOST_DEVICE V angle_slope(V y, V x) {
  const V size = abs(x) + abs(y);
  const V scale = select(size > 0x1p50F, constant(x, 0x1p-70),
                         select(size < 0x1p-50F, constant(x, 0x1p100), constant(x, 1)));
  const V u = x * scale;
  const V v = y * scale;
  return zero_if(size == 0, u / ((u * u) + (v * v)) * scale);
}

/// Whether `rest`, which is fmod(a, b), comes from a quotient that was rounded up.
template <class V>
OW_HOST_DEVICE auto opposes(V rest, V b) {
  return (rest < 0 && b > 0) || (rest > 0 && b < 0);
}

template <class V>
OW_HOST_DEVICE V remainder(V a, V b) {
  const V rest = fmod(a, b);
  return select(opposes(rest, b), rest + b, rest);
}

/// The whole quotient that goes with `remainder` if `floored`, and otherwise with `fmod`.
/// Rounding `a / b` would be one off where the division itself rounds to a whole number.
template <class V>
OW_HOST_DEVICE V quotient(V a, V b, bool floored) {
  const V rest = fmod(a, b);
  const V whole = rint((a - rest) / b);
  return floored ? select(b == 0, a / b, whole - indicator<V>(opposes(rest, b)))
                 : select(isnan(rest), a / b, whole);
}

template <class V>
OW_HOST_DEVICE V pow_exponent_slope(V a, V b) {
  return zero_if(a == 0 && b >= 0, pow(a, b) * log(a));
}
