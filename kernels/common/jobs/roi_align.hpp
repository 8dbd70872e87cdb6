#pragma once

#include <cmath>

#include "kernels/common/jobs/items.hpp"

namespace opweave::kernels {

struct RoiGeometry {
  /// In the order of RoiAlignOptions::Mode.
  enum class Mode : std::uint8_t { average, max, max_term };

  OW_HOST_DEVICE std::int64_t pixels() const { return sizes[0] * sizes[1]; }
  OW_HOST_DEVICE std::int64_t bins_in_box() const { return bins[0] * bins[1]; }

  Mode mode;
  bool aligned;
  double scale;
  /// 0 stands for a bin's length, up to `most_samples`.
  std::int64_t samples;
  std::int64_t most_samples;
  /// In the order of a box's coordinates, so the width is first.
  std::int64_t sizes[2];
  std::int64_t bins[2];
  ItemGroups channels;
};

/// The four pixels of a bilinear sample. One that lies far outside the image has none.
template <class T>
struct RoiSample {
  bool is_inside;
  std::int64_t pixels[4];
  T weights[4];
};

/// One bin of one box.
template <class T>
class RoiBin {
 public:
  OW_HOST_DEVICE RoiBin(const RoiGeometry& g, const T* box, std::int64_t bin) : g_(g) {
    for (int axis = 0; axis < 2; ++axis) {
      const auto scale = static_cast<T>(g.scale);
      const T length = (box[axis + 2] * scale) - (box[axis] * scale);
      const T step = (g.aligned || length > 1 ? length : 1) / static_cast<T>(g.bins[axis]);
      const auto place = static_cast<T>(axis == 0 ? bin % g.bins[0] : bin / g.bins[0]);
      starts_[axis] = (box[axis] * scale) - static_cast<T>(g.aligned ? 0.5 : 0) + (place * step);
      const auto wanted = g.samples > 0 ? g.samples : convert<std::int64_t>(std::ceil(step));
      counts_[axis] = wanted < g.most_samples ? wanted : g.most_samples;
      if (wanted < 0 || !std::isfinite(length)) counts_[axis] = 0;
      steps_[axis] = step / static_cast<T>(counts_[axis]);
    }
  }

  OW_HOST_DEVICE std::int64_t samples() const { return counts_[0] * counts_[1]; }

  template <class Visit>
  OW_HOST_DEVICE void for_each_sample(const Visit& visit) const {
    for (std::int64_t row = 0; row < counts_[1]; ++row) {
      const Taps y = taps_at(1, row);
      const std::int64_t above = y.low * g_.sizes[0];
      const std::int64_t below = y.high * g_.sizes[0];
      for (std::int64_t column = 0; column < counts_[0]; ++column) {
        const Taps x = taps_at(0, column);
        visit(RoiSample<T>{x.is_inside && y.is_inside,
                           {above + x.low, above + x.high, below + x.low, below + x.high},
                           {(1 - y.t) * (1 - x.t), (1 - y.t) * x.t, y.t * (1 - x.t), y.t * x.t}});
      }
    }
  }

  /// The greatest sample of one channel, or under `max_term` its greatest term alone.
  struct Greatest {
    T value = 0;
    RoiSample<T> sample = {};
    int first_term = 0;
    int end_term = 0;
  };

  OW_HOST_DEVICE Greatest greatest(const T* plane) const {
    const int terms = g_.mode == RoiGeometry::Mode::max ? 4 : 1;
    Greatest best;
    for_each_sample([&](const RoiSample<T>& s) {
      for (int first = 0; first < 4; first += terms) {
        T value = 0;
        for (int k = first; s.is_inside && k < first + terms; ++k)
          value += s.weights[k] * plane[s.pixels[k]];
        if (best.end_term == 0 || value > best.value ||
            (std::isnan(value) && !std::isnan(best.value)))
          best = {value, s, first, first + terms};
      }
    });
    return best;
  }

 private:
  struct Taps {
    bool is_inside;
    std::int64_t low;
    std::int64_t high;
    T t;
  };

  OW_HOST_DEVICE Taps taps_at(int axis, std::int64_t i) const {
    const T x = starts_[axis] + ((static_cast<T>(i) + static_cast<T>(0.5)) * steps_[axis]);
    const std::int64_t last = g_.sizes[axis] - 1;
    if (!(x >= -1) || x > static_cast<T>(last + 1)) return {};
    const std::int64_t low = x > 0 ? static_cast<std::int64_t>(x) : 0;
    if (low >= last) return {true, last, last, 0};
    return {true, low, low + 1, x > 0 ? x - static_cast<T>(low) : 0};
  }

  const RoiGeometry& g_;
  T starts_[2];
  T steps_[2];
  std::int64_t counts_[2];
};

/// An item is some adjacent channels of one bin.
template <class T>
struct RoiAlign {
  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t bins = g.bins_in_box();
    const std::int64_t box = item / bins / g.channels.count();
    const auto [first, width] = g.channels[item / bins % g.channels.count()];
    if (images[box] < 0) return;
    const T* const planes = x + (((images[box] * g.channels.size) + first) * g.pixels());
    T* const to = result + (((box * g.channels.size) + first) * bins) + (item % bins);
    const RoiBin<T> bin(g, boxes + (4 * box), item % bins);
    if (g.mode != RoiGeometry::Mode::average) {
      for (int c = 0; c < width; ++c) to[c * bins] = bin.greatest(planes + (c * g.pixels())).value;
      return;
    }
    T sums[kMostItemWidth] = {};
    bin.for_each_sample([&, n = width](const RoiSample<T>& s) {
      for (int c = 0; s.is_inside && c < n; ++c) {
        const T* const plane = planes + (c * g.pixels());
        T value = 0;
        for (int k = 0; k < 4; ++k) value += s.weights[k] * plane[s.pixels[k]];
        sums[c] += value;
      }
    });
    const auto divisor = static_cast<T>(bin.samples() > 0 ? bin.samples() : 1);
    for (int c = 0; c < width; ++c) to[c * bins] = sums[c] / divisor;
  }

  RoiGeometry g;
  AxisIndices images;
  const T* x;
  const T* boxes;
  T* result;
};

/// An item is some whole channels of one image, so no two items add to one pixel.
template <class T>
struct RoiAlignGradient {
  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t image = item / g.channels.count();
    const auto [first, width] = g.channels[item % g.channels.count()];
    const std::int64_t start = ((image * g.channels.size) + first) * g.pixels();
    const std::int64_t bins = g.bins_in_box();
    for (std::int64_t i = 0; i < width * g.pixels(); ++i) result[start + i] = 0;
    for (std::int64_t box = 0; box < box_count; ++box) {
      for (std::int64_t i = 0; images[box] == image && i < bins; ++i) {
        add_bin({g, boxes + (4 * box), i}, grad + (((box * g.channels.size) + first) * bins) + i,
                start, width);
      }
    }
  }

  OW_HOST_DEVICE void add_bin(const RoiBin<T>& bin, const T* from, std::int64_t start,
                              int width) const {
    const auto add_terms = [&](const RoiSample<T>& s, int first, int end, int c, T factor) {
      T* const plane = result + start + (c * g.pixels());
      for (int k = first; s.is_inside && k < end; ++k)
        plane[s.pixels[k]] += s.weights[k] * factor * from[c * g.bins_in_box()];
    };
    if (g.mode == RoiGeometry::Mode::average) {
      return bin.for_each_sample(
          [&, share = 1 / static_cast<T>(bin.samples())](const RoiSample<T>& s) {
            for (int c = 0; c < width; ++c) add_terms(s, 0, 4, c, share);
          });
    }
    for (int c = 0; c < width; ++c) {
      const auto best = bin.greatest(x + start + (c * g.pixels()));
      add_terms(best.sample, best.first_term, best.end_term, c, 1);
    }
  }

  RoiGeometry g;
  AxisIndices images;
  std::int64_t box_count;
  const T* grad;
  const T* x;
  const T* boxes;
  T* result;
};

}  // namespace opweave::kernels
