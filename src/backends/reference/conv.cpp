// For one image and one group, a convolution is the weights times the matrix of input patches.

#include "opweave/ops/conv.hpp"

#include "backends/reference/taps.hpp"

namespace opweave::reference {
namespace {

class Geometry {
 public:
  Geometry(const Problem& problem, const Shape& x, const Shape& weights)
      : groups_(problem.options<ConvOptions>().groups),
        slices_(x[0] * groups_),
        channels_(weights[1]),
        filters_(weights[0] / groups_),
        pixels_(x.from(2).product()),
        taps_(taps_of(conv_window(problem, x, weights))) {}

  /// A slice is one group of one image.
  std::int64_t slices() const { return slices_; }

  auto input(Tensor<double>& x, std::int64_t slice) const {
    return matrix(x, slice, channels_, pixels_);
  }
  auto output(Tensor<double>& y, std::int64_t slice) const {
    return matrix(y, slice, filters_, taps_.cols());
  }
  auto weights(Tensor<double>& w, std::int64_t slice) const {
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

 private:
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

void forward(Real& call) {
  Tensor<double>& x = call.in[0];
  Tensor<double>& weights = call.in[1];
  Tensor<double>& y = call.out[0];
  const Geometry g(call.problem, x.shape, weights.shape);
  for (std::int64_t s = 0; s < g.slices(); ++s) {
    g.output(y, s) = product(g.weights(weights, s), g.patches(g.input(x, s)));
  }
  if (const Tensor<double>& bias = call.in[2]) {
    for_each_index(y.shape, [&](const Dims& index) { y[index] += bias.values(index[1]); });
  }
}

void backward(Real& call) {
  Tensor<double>& grad = call.in[0];
  Tensor<double>& x = call.in[1];
  Tensor<double>& weights = call.in[2];
  const Geometry g(call.problem, x.shape, weights.shape);
  for (std::int64_t s = 0; s < g.slices(); ++s) {
    g.add_patches(product(g.weights(weights, s).transpose(), g.output(grad, s)),
                  g.input(call.out[0], s));
    g.weights(call.out[1], s) += product(g.output(grad, s), g.patches(g.input(x, s)).transpose());
  }
  for_each_index(grad.shape,
                 [&](const Dims& index) { call.out[2].values(index[1]) += grad[index]; });
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("conv", forward));
  kernels.push_back(kernel("conv_backward", backward));
}

}  // namespace opweave::reference
