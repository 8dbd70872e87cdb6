// For one image and one group, a convolution is the weights times the matrix of input patches.

#include <algorithm>
#include <cmath>

#include "backends/reference/sums.hpp"
#include "backends/reference/taps.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/conv/fused_convs.hpp"

namespace opweave::reference {
namespace {

class Geometry {
 public:
  explicit Geometry(const Convolution& c)
      : groups_(c.groups),
        slices_(c.source[0] * groups_),
        channels_(c.weights[1]),
        filters_(c.weights[0] / groups_),
        pixels_(c.window.input.product()),
        taps_(taps_of(c.window)) {}

  void convolve(Tensor<double>& source, Tensor<double>& w, Tensor<double>& target) const {
    for (std::int64_t s = 0; s < slices_; ++s)
      output(target, s) = product(weights(w, s), patches(input(source, s)));
  }

  void spread(Tensor<double>& target, Tensor<double>& w, Tensor<double>& source) const {
    for (std::int64_t s = 0; s < slices_; ++s)
      add_patches(product(weights(w, s).transpose(), output(target, s)), input(source, s));
  }

  void correlate(Tensor<double>& source, Tensor<double>& target, Tensor<double>& w) const {
    for (std::int64_t s = 0; s < slices_; ++s)
      weights(w, s) += product(output(target, s), patches(input(source, s)).transpose());
  }

 private:
  // A slice is one group of one image.
  Eigen::Map<Matrix> input(Tensor<double>& x, std::int64_t slice) const {
    return matrix(x, slice, channels_, pixels_);
  }
  Eigen::Map<Matrix> output(Tensor<double>& y, std::int64_t slice) const {
    return matrix(y, slice, filters_, taps_.cols());
  }
  Eigen::Map<Matrix> weights(Tensor<double>& w, std::int64_t slice) const {
    return matrix(w, slice % groups_, filters_, channels_ * taps_.rows());
  }

  Matrix patches(const Eigen::Map<Matrix>& image) const {
    Matrix patches = Matrix::Zero(channels_ * taps_.rows(), taps_.cols());
    for_each_tap([&](auto row, auto column, auto channel, auto pixel) {
      patches(row, column) = image(channel, pixel);
    });
    return patches;
  }

  void add_patches(const Matrix& patches, Eigen::Map<Matrix> image) const {
    for_each_tap([&](auto row, auto column, auto channel, auto pixel) {
      image(channel, pixel) += patches(row, column);
    });
  }

  template <class Visit>
  void for_each_tap(const Visit& visit) const {
    for (std::int64_t row = 0; row < channels_ * taps_.rows(); ++row) {
      const std::int64_t channel = row / taps_.rows();
      const auto pixels = taps_.row(row % taps_.rows());
      for (std::int64_t column = 0; column < pixels.size(); ++column) {
        if (pixels(column) >= 0) visit(row, column, channel, pixels(column));
      }
    }
  }

  std::int64_t groups_;
  std::int64_t slices_;
  std::int64_t channels_;
  std::int64_t filters_;
  std::int64_t pixels_;
  Taps taps_;
};

void add_bias(Tensor<double>& y, const Tensor<double>& bias) {
  if (bias) for_each_index(y.shape, [&](const Dims& index) { y[index] += bias.values(index[1]); });
}

void forward(Real& call) {
  convolve(call);
  add_bias(call.out[0], call.in[2]);
}

double activated(double x, fused_convs::Activation activation) {
  using enum fused_convs::Activation;
  if (activation == none || std::isnan(x)) return x;
  if (activation == silu) return x / (1 + std::exp(-x));
  if (activation == hardswish) return x * std::clamp(x + 3, 0.0, 6.0) / 6;
  return activation == relu ? std::max(x, 0.0) : std::clamp(x, 0.0, 6.0);
}

/// The layers of `separable_conv` or `scaled_conv`, one after another.
void fused_layers(Real& call) {
  using namespace fused_convs;
  const auto& o = call.options.as<fused_convs::Options>();
  Tensor<double> x = call.in[0];
  const auto activate = [&](Activation activation) {
    for (double& value : x.values) value = activated(value, activation);
  };
  const auto layer = [&](int weights, std::int64_t groups, const Window& w) {
    Tensor<double>& filters = call.in[weights];
    Tensor<double> y(image_shape(x.shape[0], filters.shape[0], w.output));
    Geometry({false, groups, x.shape, filters.shape, y.shape, w}).convolve(x, filters, y);
    add_bias(y, call.in[weights + 1]);
    x = std::move(y);
  };
  const auto pointwise = [&](int weights) {
    if (call.in[weights])
      layer(weights, 1, resolve_window(call.problem, {x.shape.from(2), 1, 1, 1, 0, 0}));
  };
  if (is_separable(call.problem)) {
    pointwise(kExpansion);
    activate(o.after_expansion);
    layer(kDepthwise, x.shape[1], window_of(call.problem));
    activate(o.before_projection);
    const auto pixels = static_cast<double>(x.shape.from(2).product());
    for_each_index(x.shape, [&](const Dims& index) { call.out[1][index] += x[index] / pixels; });
  } else {
    for_each_index(x.shape, [&](const Dims& index) {
      const auto term = [&](int input) { return call.in[input] ? call.in[input][index] : 0; };
      x[index] = ((x[index] + term(kShift)) * term(kScale)) + term(kOffset);
    });
    activate(o.before_projection);
  }
  pointwise(kProjection);
  call.out[0] = std::move(x);
}

void backward(Real& call) {
  Tensor<double>& grad = call.in[0];
  Tensor<double>& x = call.in[1];
  Tensor<double>& weights = call.in[2];
  const Convolution c = convolution_of(call.problem);
  const Geometry g(c);
  if (c.transposed) {
    g.convolve(grad, weights, call.out[0]);
    g.correlate(grad, x, call.out[1]);
  } else {
    g.spread(grad, weights, call.out[0]);
    g.correlate(x, grad, call.out[1]);
  }
  for_each_index(grad.shape,
                 [&](const Dims& index) { call.out[2].values(index[1]) += grad[index]; });
}

}  // namespace

void convolve(Real& call) {
  const Convolution c = convolution_of(call.problem);
  if (c.transposed) {
    Geometry(c).spread(call.in[0], call.in[1], call.out[0]);
  } else {
    Geometry(c).convolve(call.in[0], call.in[1], call.out[0]);
  }
}

void add_conv_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("conv", forward));
  kernels.push_back(kernel("conv_backward", backward));
  kernels.push_back(kernel("conv_transpose", forward));
  kernels.push_back(kernel("conv_transpose_backward", backward));
  kernels.push_back(kernel("separable_conv", fused_layers));
  kernels.push_back(kernel("scaled_conv", fused_layers));
}

}  // namespace opweave::reference
