#include "ops/fft/fft.hpp"

#include <complex>
#include <numbers>

#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

using Complex = std::complex<double>;
using enum Fourier::Kind;

/// The sum that defines the transform, from the points that `x` has on the axis to `count` of them.
Tensor<Complex> transformed(const Tensor<Complex>& x, const Fourier& f, int axis,
                            std::int64_t count) {
  const std::int64_t n = f.points[axis];
  std::vector<Complex> roots(n);
  for (std::int64_t k = 0; k < n; ++k) {
    const double turns = static_cast<double>(f.is_inverse ? k : -k) / static_cast<double>(n);
    roots[k] = std::polar(1.0, 2 * std::numbers::pi * turns);
  }
  Shape shape = x.shape;
  shape[axis] = count;
  Tensor<Complex> y(shape);
  for_each_index(shape, [&](const Dims& to) {
    Dims from = to;
    for (std::int64_t& j = from[axis] = 0; j < x.shape[axis]; ++j)
      y[to] += x[from] * roots[j * to[axis] % n];
  });
  return y;
}

void transform(Real& call) {
  const Fourier f(call.problem);
  const auto last = static_cast<int>(f.axes.back());
  const auto weigh_interior = [&](Tensor<Complex>& half, double weight) {
    for_each_index(half.shape, [&](const Dims& at) {
      if (2 * at[last] % f.points[last] != 0) half[at] *= weight;
    });
  };
  const auto& given = call.in[0].values;
  Tensor<Complex> x(f.kind == real_to_half ? f.points : f.spectrum());
  for (std::int64_t i = 0; i < x.values.size(); ++i)
    x.values(i) = f.kind == real_to_half ? given(i) : Complex(given(2 * i), given((2 * i) + 1));
  // The real part of a term and of its conjugate's is twice that of the term alone.
  if (f.kind == half_to_real) weigh_interior(x, 2 * f.interior);
  for (const std::int64_t each : f.axes) {
    const auto axis = static_cast<int>(each);
    x = transformed(x, f, axis, f.kind == real_to_half ? f.spectrum()[axis] : f.points[axis]);
  }
  if (f.kind == real_to_half) weigh_interior(x, f.interior);
  auto& result = call.out[0].values;
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const Complex value = x.values(f.kind == half_to_real ? i : i / 2);
    result(i) = f.scale * (f.kind == half_to_real || i % 2 == 0 ? value.real() : value.imag());
  }
}

}  // namespace

void add_fft_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : kFourierNames) kernels.push_back(kernel(op, transform));
}

}  // namespace opweave::reference
