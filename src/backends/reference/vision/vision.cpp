#include "ops/vision/vision.hpp"

#include "backends/reference/index/scatter_reduce.hpp"
#include "backends/reference/sort/order.hpp"
#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

/// A pixel of one channel, with its weight in a sample.
struct Term {
  std::int64_t pixel;
  double weight;
};
using Terms = std::vector<Term>;

/// The terms of a sample on one more axis, which is the innermost so far.
Terms extended(const Terms& outer, const Terms& taps, std::int64_t size) {
  Terms all;
  for (const Term& term : outer) {
    for (const Term& tap : taps)
      all.push_back({(term.pixel * size) + tap.pixel, term.weight * tap.weight});
  }
  return all;
}

double sum_of(const Terms& terms, const double* plane) {
  double sum = 0;
  for (const auto& [pixel, weight] : terms) sum += weight * plane[pixel];
  return sum;
}

/// A position after padding, and its derivative by the position before.
std::pair<double, double> padded(const GridSampleOptions& o, double x, double size) {
  using enum GridSampleOptions::Padding;
  if (o.padding == zeros) return {x, 1};
  double slope = 1;
  if (o.padding == reflection) {
    const double low = o.align_corners ? 0 : -0.5;
    const double span = o.align_corners ? size - 1 : size;
    const double from_low = span > 0 ? std::remainder(x - low, 2 * span) : 0;
    slope = from_low < 0 ? -1 : 1;
    x = low + std::abs(from_low);
  }
  if (x > 0 && x < size - 1) return {x, slope};
  return {x > 0 ? size - 1 : 0, 0};
}

/// Keys' cubic convolution kernel or its derivative, at a signed distance.
double cubic(double distance, bool derived) {
  constexpr double kA = -0.75;
  const double d = std::abs(distance);
  if (!derived)
    return d <= 1 ? ((kA + 2) * d * d * d) - ((kA + 3) * d * d) + 1
                  : kA * (d - 1) * (d - 2) * (d - 2);
  return (distance < 0 ? -1 : 1) *
         (d <= 1 ? (3 * (kA + 2) * d * d) - (2 * (kA + 3) * d) : kA * (d - 2) * ((3 * d) - 4));
}

Terms grid_taps(const GridSampleOptions& o, double given, double size, bool derived) {
  const double scale = (o.align_corners ? size - 1 : size) / 2;
  const double unpadded = ((given + 1) * scale) - (o.align_corners ? 0 : 0.5);
  const auto [x, slope] = padded(o, unpadded, size);
  Terms taps;
  const auto add = [&](double pixel, double weight) {
    if (pixel >= 0 && pixel < size) taps.push_back({static_cast<std::int64_t>(pixel), weight});
  };
  if (o.mode == GridSampleOptions::Mode::cubic) {
    for (const double offset : {-1, 0, 1, 2}) {
      const double pixel = std::floor(unpadded) + offset;
      add(padded(o, pixel, size).first, cubic(unpadded - pixel, derived) * (derived ? scale : 1));
    }
  } else if (o.mode == GridSampleOptions::Mode::linear) {
    add(std::floor(x), derived ? -slope * scale : 1 - (x - std::floor(x)));
    add(std::floor(x) + 1, derived ? slope * scale : x - std::floor(x));
  } else if (!derived) {
    add(std::nearbyint(x), 1);
  }
  return taps;
}

void grid_sample(Real& call) {
  const auto& o = call.options.as<GridSampleOptions>();
  const bool is_forward = call.in.size() == 2;
  const Tensor<double>& x = call.in[call.in.size() - 2];
  const Tensor<double>& grid = call.in.back();
  const int axes = x.shape.size() - 2;
  const std::int64_t positions = grid.shape.from(1).product() / axes;
  for_each_index({x.shape[0], x.shape[1], positions}, [&](const Dims& at) {
    const std::int64_t plane = (at[0] * x.shape[1]) + at[1];
    const std::int64_t position = ((at[0] * positions) + at[2]) * axes;
    const auto terms = [&](int derived) {
      Terms all = {{plane, 1}};
      for (int axis = axes - 1; axis >= 0; --axis) {
        const std::int64_t size = x.shape[x.shape.size() - 1 - axis];
        const double given = grid.values(position + axis);
        all = extended(all, grid_taps(o, given, static_cast<double>(size), axis == derived), size);
      }
      return all;
    };
    const std::int64_t sample = (plane * positions) + at[2];
    if (is_forward) {
      call.out[0].values(sample) = sum_of(terms(-1), x.values.data());
      return;
    }
    const double grad = call.in[0].values(sample);
    for (const auto& [pixel, weight] : terms(-1)) call.out[0].values(pixel) += weight * grad;
    for (int axis = 0; axis < axes; ++axis)
      call.out[1].values(position + axis) += grad * sum_of(terms(axis), x.values.data());
  });
}

/// The taps of each sample of a bin, along axis 0 for the height or 1 for the width.
std::vector<Terms> bin_taps(const RoiPooling& r, const double* box, int axis, std::int64_t bin) {
  const RoiAlignOptions& o = r.options;
  const double length = (box[3 - axis] - box[1 - axis]) * o.scale;
  if (!std::isfinite(length)) return {};
  const double step =
      (o.aligned ? length : std::max(length, 1.0)) / static_cast<double>(r.bins[axis]);
  const double start =
      (box[1 - axis] * o.scale) - (o.aligned ? 0.5 : 0) + (static_cast<double>(bin) * step);
  const double count = o.samples > 0
                           ? static_cast<double>(o.samples)
                           : std::clamp<double>(std::ceil(step), 0, RoiPooling::kMostSamples);
  const std::int64_t last = r.x_shape[2 + axis] - 1;
  std::vector<Terms> samples(static_cast<std::size_t>(count));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const double x = start + ((static_cast<double>(i) + 0.5) * step / count);
    if (x < -1 || x > static_cast<double>(last + 1)) continue;
    const double inside = std::clamp<double>(x, 0, static_cast<double>(last));
    const auto low = static_cast<std::int64_t>(inside);
    const double t = inside - static_cast<double>(low);
    samples[i] = {{low, 1 - t}, {std::min(low + 1, last), t}};
  }
  return samples;
}

/// The terms of one element of the result. `x` is read only for a maximum.
Terms bin_terms(const RoiPooling& r, const double* box, const Dims& at, std::int64_t plane,
                const double* x) {
  using enum RoiAlignOptions::Mode;
  std::vector<Terms> samples;
  for (const Terms& down : bin_taps(r, box, 0, at[2])) {
    for (const Terms& across : bin_taps(r, box, 1, at[3])) {
      const Terms all = extended(extended({{plane, 1}}, down, r.x_shape[2]), across, r.x_shape[3]);
      if (r.options.mode != max_term || all.empty()) samples.push_back(all);
      for (std::size_t k = 0; r.options.mode == max_term && k < all.size(); ++k)
        samples.push_back({all[k]});
    }
  }
  if (r.options.mode != average && !samples.empty())
    return std::ranges::max(samples, comes_before, [&](const Terms& t) { return sum_of(t, x); });
  Terms terms;
  for (const Terms& sample : samples) {
    for (const auto& [pixel, weight] : sample)
      terms.push_back({pixel, weight / static_cast<double>(samples.size())});
  }
  return terms;
}

void roi_align(Real& call) {
  const RoiPooling r(call.problem);
  const bool is_forward = call.in.size() == 3;
  const double* const x = call.in[is_forward ? 0 : 3].values.data();
  for_each_index(is_forward ? call.out[0].shape : call.in[0].shape, [&](const Dims& at) {
    const std::int64_t image = position_on_axis(call.problem, r.images(),
                                                call.in[RoiPooling::kBatchIndices].values(at[0]));
    const Terms terms = bin_terms(r, call.in[RoiPooling::kBoxes].values.data() + (4 * at[0]), at,
                                  (image * r.x_shape[1]) + at[1], x);
    if (is_forward) {
      call.out[0][at] = sum_of(terms, x);
    } else {
      for (const auto& [pixel, weight] : terms)
        call.out[0].values(pixel) += weight * call.in[0][at];
    }
  });
}

double intersection_over_union(const double* a, const double* b) {
  const auto area = [](const double* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const double width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const double height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  return width > 0 && height > 0 ? width * height / (area(a) + area(b) - (width * height)) : 0;
}

void suppress(Real& call) {
  const auto& o = call.options.as<NmsOptions>();
  const auto rounded = [&](double threshold) {
    return call.problem.input(1).dtype() == DType::f64 ? threshold : static_cast<float>(threshold);
  };
  const Shape& shape = call.in[1].shape;
  call.out[0].values.setConstant(-1);
  for_each_index(shape.first(shape.size() - 1), [&](const Dims& list) {
    const auto at = [&](const Dims& more) {
      Dims index = list;
      index.append(more);
      return index;
    };
    const auto score = [&](std::int64_t i) { return call.in[1][at(i)]; };
    std::vector<const double*> kept;
    for (const std::int64_t i : sorted_positions(shape.back(), true, score)) {
      const double* const box = &call.in[0][at({i, 0})];
      const auto overlaps = [&](const double* other) {
        return intersection_over_union(box, other) > rounded(o.iou_threshold);
      };
      if (std::ssize(kept) == call.out[0].shape.back() || std::ranges::any_of(kept, overlaps) ||
          (o.score_threshold && score(i) <= rounded(*o.score_threshold)))
        continue;
      call.out[0][at(std::ssize(kept))] = static_cast<double>(i);
      kept.push_back(box);
    }
  });
}

}  // namespace

void add_vision_kernels(std::vector<Kernel>& kernels) {
  for (const std::string suffix : {"", "_backward"}) {
    kernels.push_back(kernel("grid_sample" + suffix, grid_sample));
    kernels.push_back(kernel("roi_align" + suffix, roi_align));
  }
  kernels.push_back(kernel("nms_padded", suppress));
}

}  // namespace opweave::reference
