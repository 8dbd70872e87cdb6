// The gradients of the reductions that depend on x. Include this as functors.inc is included.
//
// `prepare` runs once for each result, on its gradient and two totals of its elements, and gives
// kCoefficients values. `apply` makes an element's gradient from the element and those values.

struct Coefficients {
  double values[3];
};

struct ExtremeGradient {
  static constexpr int kCoefficients = 2;

  OW_HOST_DEVICE static Coefficients prepare(double grad, double extreme, double ties,
                                             double /*count*/) {
    return {{extreme, grad / ties}};
  }
  // This multiplies by 0 or 1 instead of selecting, so that a share that is not finite reaches
  // every element, as it does in PyTorch.
  template <class V>
  OW_HOST_DEVICE static V apply(V x, V extreme, V share) {
    return select(x == extreme, constant(x, 1), constant(x, 0)) * share;
  }
};

struct ProductGradient {
  static constexpr int kCoefficients = 2;

  OW_HOST_DEVICE static Coefficients prepare(double grad, double nonzero_product, double nonzeros,
                                             double count) {
    const double scaled = grad * nonzero_product;
    return {{nonzeros == count - 1 ? scaled : scaled * 0, nonzeros == count ? scaled : scaled * 0}};
  }
  template <class V>
  OW_HOST_DEVICE static V apply(V x, V at_zero, V product) {
    return select(x == constant(x, 0), at_zero, product / x);
  }
};

/// The mean comes in two parts, as a float alone would lose small deviations far from zero.
struct VarianceGradient {
  static constexpr int kCoefficients = 3;

  OW_HOST_DEVICE static Coefficients prepare(double grad, double mean, double /*unused*/,
                                             double degrees_of_freedom) {
    const double high = static_cast<float>(mean);
    const double factor = 2 * grad / degrees_of_freedom;
    if (!std::isfinite(high)) return {{mean, 0, factor}};
    return {{high, mean - high, factor}};
  }
  template <class V>
  OW_HOST_DEVICE static V apply(V x, V mean_high, V mean_low, V factor) {
    return (x - mean_high - mean_low) * factor;
  }
};
