#include "ops/fft/fft.hpp"

#include <cmath>

#include "ops/define.hpp"
#include "ops/shaped.hpp"

namespace opweave {
namespace {

using enum Fourier::Kind;
using RfftBackward = Shaped<FftOptions>;

/// The options of any of the operators.
IrfftOptions options_of(const Problem& p) {
  if (p.op->name.starts_with("irfft")) return p.options<IrfftOptions>();
  const FftOptions& o =
      p.op->name == "rfft_backward" ? p.options<RfftBackward>().forward : p.options<FftOptions>();
  return {o.axes, o.norm};
}

Shape with_pairs(Shape shape) {
  shape.push_back(2);
  return shape;
}

Specs infer_transform(const Problem& p) {
  const Fourier f(p);
  return {Spec{p.input(0).dtype(), f.kind == half_to_real ? f.points : with_pairs(f.spectrum())}};
}

double flops(const Problem& p) {
  const Fourier f(p);
  double depth = 0;
  for (const std::int64_t axis : f.axes)
    depth += std::log2(static_cast<double>(f.points[static_cast<int>(axis)]));
  return 5 * static_cast<double>(f.spectrum().product()) * depth;
}

}  // namespace

Fourier::Fourier(const Problem& problem) {
  const std::string& op = problem.op->name;
  const bool is_backward = op.ends_with("_backward");
  const bool forward_is_inverse = op.starts_with('i');
  is_inverse = forward_is_inverse != is_backward;
  if (op.find("rfft") != std::string::npos) kind = is_inverse ? half_to_real : real_to_half;
  if (is_backward) interior = is_inverse ? 0.5 : 2;

  const Expect expect_x = Expect(problem, 0).floating();
  const Shape& given = problem.input(0).shape();
  if (kind == real_to_half) {
    expect_x.rank(1, kMaxRank - 1);
  } else if (given.size() < 2 || given.back() != 2) {
    expect_x.wrong_shape("pairs: at least 2 axes, the last of size 2");
  }
  points = kind == real_to_half ? given : given.first(given.size() - 1);

  const IrfftOptions o = options_of(problem);
  expect_option(op, !o.axes.empty(), "axes", o.axes, "at least one");
  for (const std::int64_t each : o.axes) {
    const int axis = expect_axis(op, each, points.size());
    expect_option(op, std::ranges::count(axes, axis) == 0, "axes", o.axes, "none twice");
    if (points[axis] == 0) expect_x.wrong_shape("at least one point on axis ", axis);
    axes.push_back(axis);
  }
  std::int64_t& length = points[static_cast<int>(axes.back())];
  if (op == "irfft") {
    length = o.length.value_or(2 * (length - 1));
    expect_option(op, length > 0, "length", length, "at least 1");
  } else if (op == "rfft_backward") {
    const Shape& x = problem.options<RfftBackward>().shape;
    expect_option(op, x.size() == points.size() && x[static_cast<int>(axes.back())] > 0, "x_shape",
                  x, text("one whose rfft has the shape ", given));
    points = x;
  }
  if (kind == half_to_real) expect_x.shape(with_pairs(spectrum()));

  double count = 1;
  for (const std::int64_t axis : axes) count *= static_cast<double>(points[static_cast<int>(axis)]);
  if (o.norm == FftNorm::ortho) scale = 1 / std::sqrt(count);
  if (o.norm == (forward_is_inverse ? FftNorm::backward : FftNorm::forward)) scale = 1 / count;
}

Shape Fourier::spectrum() const {
  Shape shape = points;
  std::int64_t& length = shape[static_cast<int>(axes.back())];
  if (kind != Kind::pairs) length = (length / 2) + 1;
  return shape;
}

std::span<const std::string_view> choices(FftNorm) {
  static constexpr std::string_view kNames[] = {"backward", "ortho", "forward"};
  return kNames;
}

std::vector<OpDef> fft_operators() {
  const Schema plain =
      schema_of(field("axes", &FftOptions::axes), field("norm", &FftOptions::norm));
  const Schema with_length =
      schema_of(field("axes", &IrfftOptions::axes), field("norm", &IrfftOptions::norm),
                field("length", &IrfftOptions::length));
  std::vector<OpDef> all;
  const auto define = [&](const std::string& name, const char* summary, const Schema& forward,
                          const Schema& backward) {
    all.push_back({name, summary, {{"x"}}, {{"out"}}, forward, infer_transform, flops});
    all.push_back({name + "_backward",
                   text("The gradient of ", name, "."),
                   {{"grad"}},
                   {{"grad_x"}},
                   backward,
                   infer_transform,
                   flops});
  };
  define("fft", "The discrete Fourier transform of complex values, given as pairs.", plain, plain);
  define("ifft", "The inverse of fft.", plain, plain);
  define("rfft", "The first half of the Fourier transform of real values, as pairs.", plain,
         RfftBackward::schema(plain));
  define("irfft", "The inverse of rfft.", with_length, with_length);
  return all;
}

Array fft(const Array& x, const FftOptions& options, const Output& out) {
  return call<"fft">({x}, options, out);
}

Array ifft(const Array& x, const FftOptions& options, const Output& out) {
  return call<"ifft">({x}, options, out);
}

Array rfft(const Array& x, const FftOptions& options, const Output& out) {
  return call<"rfft">({x}, options, out);
}

Array irfft(const Array& x, const IrfftOptions& options, const Output& out) {
  return call<"irfft">({x}, options, out);
}

Array fft_backward(const Array& grad, const FftOptions& options, const Output& out) {
  return call<"fft_backward">({grad}, options, out);
}

Array ifft_backward(const Array& grad, const FftOptions& options, const Output& out) {
  return call<"ifft_backward">({grad}, options, out);
}

Array rfft_backward(const Array& grad, const Shape& x_shape, const FftOptions& options,
                    const Output& out) {
  return call<"rfft_backward">({grad}, RfftBackward{options, x_shape}, out);
}

Array irfft_backward(const Array& grad, const IrfftOptions& options, const Output& out) {
  return call<"irfft_backward">({grad}, options, out);
}

}  // namespace opweave
