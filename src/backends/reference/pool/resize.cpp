#include "ops/pool/resize.hpp"

#include <algorithm>
#include <cmath>

#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

using Mode = ResizeOptions::Mode;

struct Sample {
  std::int64_t position;
  double weight;
};

double coordinate(const Resizing& r, int axis, std::int64_t position) {
  using enum ResizeOptions::Coordinates;
  const auto i = static_cast<double>(position);
  const auto n = static_cast<double>(r.input[axis]);
  const auto m = static_cast<double>(r.output[axis]);
  if (m == 1 && (r.coordinates == align_corners || r.coordinates == pytorch_half_pixel)) return 0;
  if (r.coordinates == align_corners) return i * (n - 1) / (m - 1);
  const double centre = r.coordinates == asymmetric ? 0 : 0.5;
  if (r.in_f32 && std::max(n, m) <= 0x1p23) {
    const auto step =
        static_cast<float>(r.scales[axis] ? std::min(1 / *r.scales[axis], 2 * n) : n / m);
    return (static_cast<float>(i + centre) * step) - centre;
  }
  if (!r.scales[axis]) return ((i + centre) * n / m) - centre;
  const double quotient = (i + centre) / *r.scales[axis];
  // A scale such as 1.1 is not exact, and 33 / 1.1 has to be 30.
  const bool snaps = r.mode == Mode::nearest && quotient < 0x1p16;
  return (snaps ? static_cast<float>(quotient) : quotient) - centre;
}

double rounded(double x, ResizeOptions::Rounding rounding) {
  using enum ResizeOptions::Rounding;
  const double below = std::floor(x);
  const bool up = rounding == ceil ? x > below
                  : rounding == round_prefer_floor
                      ? x > below + 0.5
                      : rounding == round_prefer_ceil && x >= below + 0.5;
  return up ? below + 1 : below;
}

/// Keys' cubic convolution kernel, at a distance of at most 2.
double cubic(double d, double a) {
  return d <= 1 ? ((a + 2) * d * d * d) - ((a + 3) * d * d) + 1 : a * (d - 1) * (d - 2) * (d - 2);
}

std::vector<Sample> filtered_samples(const Resizing& r, int axis, std::int64_t position) {
  const auto n = static_cast<double>(r.input[axis]);
  const double scale = r.scales[axis].value_or(static_cast<double>(r.output[axis]) / n);
  if (scale == 1 && r.input[axis] == r.output[axis]) return {{position, 1}};
  const double stretch = r.antialias ? std::max(1 / scale, 1.0) : 1;
  const double reach = (r.mode == Mode::linear ? 1 : 2) * stretch;
  const double x = std::min(coordinate(r, axis, position), n - 0x1p-20);
  std::vector<Sample> samples;
  double total = 0;
  for (auto i = static_cast<std::int64_t>(std::floor(x - reach)) + 1;
       static_cast<double>(i) < x + reach; ++i) {
    const std::int64_t inside = std::clamp<std::int64_t>(i, 0, r.input[axis] - 1);
    if (inside != i && r.exclude_outside) continue;
    const double d = std::abs(static_cast<double>(i) - x) / stretch;
    samples.push_back({inside, r.mode == Mode::linear ? 1 - d : cubic(d, r.cubic_coefficient)});
    total += samples.back().weight;
  }
  for (Sample& sample : samples) sample.weight /= total;
  return samples;
}

std::vector<Sample> samples_along(const Resizing& r, int axis, std::int64_t position) {
  if (r.antialias || r.exclude_outside) return filtered_samples(r, axis, position);
  const auto n = static_cast<double>(r.input[axis]);
  const auto at = [&](double i) { return static_cast<std::int64_t>(std::clamp(i, 0.0, n - 1)); };
  const double x = std::clamp(coordinate(r, axis, position), r.mode == Mode::cubic ? -1.0 : 0.0, n);
  const double below = std::floor(x);
  if (r.mode == Mode::nearest) return {{at(rounded(x, r.rounding)), 1}};
  if (r.mode == Mode::linear) {
    if (r.input[axis] == r.output[axis]) return {{position, 1}, {position, 0}};
    return {{at(below), 1 - (x - below)}, {at(below + 1), x - below}};
  }
  std::vector<Sample> samples;
  for (const double i : {below - 1, below, below + 1, below + 2}) {
    samples.push_back({at(i), cubic(std::abs(x - i), r.cubic_coefficient)});
  }
  return samples;
}

/// Calls `visit(out, in, weight)` for each term of each element of the result, by flat positions.
template <class Visit>
void for_each_term(const Problem& problem, const Visit& visit) {
  const Resizing r = resizing_of(problem);
  const std::int64_t images = problem.input(0).shape().first(2).product();
  const std::int64_t inputs = r.input.product();
  const std::int64_t outputs = r.output.product();
  std::int64_t out = 0;
  for_each_index(r.output, [&](const Dims& index) {
    std::vector<Sample> terms = {{0, 1}};
    for (int axis = 0; axis < index.size(); ++axis) {
      std::vector<Sample> longer;
      for (const auto [position, weight] : samples_along(r, axis, index[axis])) {
        for (const Sample& term : terms) {
          longer.push_back({(term.position * r.input[axis]) + position, term.weight * weight});
        }
      }
      terms = std::move(longer);
    }
    for (std::int64_t image = 0; image < images; ++image) {
      for (const Sample& term : terms) {
        visit((image * outputs) + out, (image * inputs) + term.position, term.weight);
      }
    }
    ++out;
  });
}

template <class T>
void resize(Call<T>& call) {
  for_each_term(call.problem, [&](std::int64_t out, std::int64_t in, double weight) {
    call.out[0].values(out) += static_cast<T>(weight) * call.in[0].values(in);
  });
}

void resize_backward(Real& call) {
  for_each_term(call.problem, [&](std::int64_t out, std::int64_t in, double weight) {
    call.out[0].values(in) += weight * call.in[0].values(out);
  });
}

}  // namespace

void add_resize_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("resize", resize<double>, resize<std::int64_t>));
  kernels.push_back(kernel("resize_backward", resize_backward));
}

}  // namespace opweave::reference
