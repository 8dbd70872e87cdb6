#pragma once

#include <cmath>

#include "kernels/common/jobs/items.hpp"

/// A sample is a weighted sum of pixels, its *terms*, which are the products of its taps on each
/// axis. They are worked out once for a position, and then serve many channels.
namespace opweave::kernels {

/// The enumerations are in the order of GridSampleOptions'.
struct GridGeometry {
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  enum class Padding : std::uint8_t { zeros, border, reflection };

  /// Where a channel of an image starts, in an array with `size` pixels or positions.
  OW_HOST_DEVICE std::int64_t start_of(std::int64_t image, std::int64_t channel,
                                       std::int64_t size) const {
    return (image * channels * size) + (channel * (channels_last ? 1 : size));
  }
  OW_HOST_DEVICE std::int64_t pixel_stride() const { return channels_last ? channels : 1; }

  /// Calls `visit(c)` for some adjacent channels. More than one need `channels_last`.
  template <class Visit>
  OW_HOST_DEVICE static void for_channels(int width, const Visit& visit) {
    // A constant count lets the compiler vectorize the loop.
    if (width == kMostItemWidth) {
      for (int c = 0; c < kMostItemWidth; ++c) visit(c);
    } else {
      for (int c = 0; c < width; ++c) visit(c);
    }
  }

  Mode mode;
  Padding padding;
  bool align_corners;
  int axes;
  /// In the order of a position's coordinates, so the width is first.
  std::int64_t sizes[3];
  std::int64_t channels;
  std::int64_t pixels;
  /// In one image of the grid.
  std::int64_t positions;
  /// The layout of x and of both gradients with channels. The result always has channels first.
  bool channels_last;
};

/// The pixels inside the image that a sample reads along one axis.
template <class T>
class GridTaps {
 public:
  OW_HOST_DEVICE GridTaps(const GridGeometry& g, int axis, T given) : size_(g.sizes[axis]) {
    using Mode = GridGeometry::Mode;
    constexpr auto kHalf = static_cast<T>(0.5);
    T slope = static_cast<T>(g.align_corners ? size_ - 1 : size_) * kHalf;
    T x = ((given + 1) * slope) - (g.align_corners ? 0 : kHalf);
    if (g.mode != Mode::cubic) x = padded(g, x, slope);
    if (g.mode == Mode::nearest) {
      add(std::nearbyint(x), 1, 0);
      return;
    }
    const T below = std::floor(x);
    const T t = x - below;
    const T s = 1 - t;
    if (g.mode == Mode::linear) {
      add(below, s, -slope);
      add(below + 1, t, slope);
      return;
    }
    constexpr auto kA = static_cast<T>(-0.75);
    const auto add_padded = [&](T position, T weight, T change) {
      T unused = 0;
      add(padded(g, position, unused), weight, change * slope);
    };
    add_padded(below - 1, kA * t * s * s, kA * s * (s - (2 * t)));
    add_padded(below, s * (1 + t - ((kA + 2) * t * t)), t * ((3 * (kA + 2) * t) - (2 * (kA + 3))));
    add_padded(below + 1, t * (1 + s - ((kA + 2) * s * s)),
               s * ((2 * (kA + 3)) - (3 * (kA + 2) * s)));
    add_padded(below + 2, kA * s * t * t, kA * t * ((2 * s) - t));
  }

  int count = 0;
  std::int64_t pixels[4];
  T weights[4];
  /// The weights' derivatives by the given coordinate.
  T slopes[4];

 private:
  /// Brings a position into the image, unless the padding is zeros, and updates its derivative.
  OW_HOST_DEVICE T padded(const GridGeometry& g, T x, T& slope) const {
    if (g.padding == GridGeometry::Padding::zeros) return x;
    const auto last = static_cast<T>(size_ - 1);
    if (g.padding == GridGeometry::Padding::reflection && (x < 0 || x > last)) {
      const T low = g.align_corners ? 0 : static_cast<T>(-0.5);
      const T span = last - (2 * low);
      const T within = span > 0 ? std::fmod(std::fabs(x - low), 2 * span) : 0;
      if ((x < low) != (within >= span)) slope = -slope;
      x = low + (within < span ? within : (2 * span) - within);
    }
    if (x > 0 && x < last) return x;
    slope = 0;
    return x >= last ? last : 0;
  }

  OW_HOST_DEVICE void add(T position, T weight, T slope) {
    if (!(position >= 0) || !(position < static_cast<T>(size_))) return;
    pixels[count] = static_cast<std::int64_t>(position);
    weights[count] = weight;
    slopes[count++] = slope;
  }

  std::int64_t size_;
};

/// Calls `visit(pixel, weight)` for each term of the sample at a position. With an axis in
/// `derived`, the weights are the derivatives by that coordinate.
template <class T, class Visit>
OW_HOST_DEVICE void for_each_grid_term(const GridGeometry& g, const T* position, int derived,
                                       const Visit& visit) {
  const GridTaps<T> across(g, 0, position[0]);
  const GridTaps<T> down(g, 1, position[1]);
  const auto visit_plane = [&](std::int64_t plane, T weight) {
    for (int y = 0; y < down.count; ++y) {
      const T of_row = weight * (derived == 1 ? down.slopes[y] : down.weights[y]);
      const std::int64_t row = ((plane * g.sizes[1]) + down.pixels[y]) * g.sizes[0];
      for (int x = 0; x < across.count; ++x)
        visit(row + across.pixels[x],
              of_row * (derived == 0 ? across.slopes[x] : across.weights[x]));
    }
  };
  if (g.axes == 2) return visit_plane(0, 1);
  const GridTaps<T> deep(g, 2, position[2]);
  for (int z = 0; z < deep.count; ++z)
    visit_plane(deep.pixels[z], derived == 2 ? deep.slopes[z] : deep.weights[z]);
}

inline constexpr int kNotDerived = -1;

/// An item is some adjacent channels at some adjacent positions.
template <class T>
struct GridSample {
  OW_HOST_DEVICE std::int64_t items_in_image() const {
    return positions.count() * channels.count();
  }

  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t image = item / items_in_image();
    const auto [first_channel, width] = channels[item % items_in_image() / positions.count()];
    const auto [first, count] = positions[item % positions.count()];
    const std::int64_t channel = (image * g.channels) + first_channel;
    const T* const planes = x + g.start_of(image, first_channel, g.pixels);
    T sums[kMostItemWidth][kMostItemWidth];
    for (int p = 0; p < count; ++p) {
      T own[kMostItemWidth] = {};
      const T* const position = grid + (((image * g.positions) + first + p) * g.axes);
      for_each_grid_term(g, position, kNotDerived, [&, n = width](std::int64_t pixel, T weight) {
        g.for_channels(n,
                       [&](int c) { own[c] += weight * planes[(pixel * g.pixel_stride()) + c]; });
      });
      for (int c = 0; c < kMostItemWidth; ++c) sums[p][c] = own[c];
    }
    for (int c = 0; c < width; ++c) {
      for (int p = 0; p < count; ++p)
        result[((channel + c) * g.positions) + first + p] = sums[p][c];
    }
  }

  GridGeometry g;
  ItemGroups channels;
  ItemGroups positions;
  const T* x;
  const T* grid;
  T* result;
};

/// An item is some whole channels of one image, so no two items add to one pixel.
template <class T>
struct GridSampleImageGradient {
  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t image = item / channels.count();
    const auto [first, width] = channels[item % channels.count()];
    T* const planes = result + g.start_of(image, first, g.pixels);
    const T* const from = grad + g.start_of(image, first, g.positions);
    const std::int64_t stride = g.pixel_stride();
    for (std::int64_t i = 0; i < g.pixels; ++i)
      g.for_channels(width, [&](int c) { planes[(i * stride) + c] = 0; });
    for (std::int64_t p = 0; p < g.positions; ++p) {
      T given[kMostItemWidth];
      g.for_channels(width, [&](int c) { given[c] = from[(p * stride) + c]; });
      const T* const position = grid + (((image * g.positions) + p) * g.axes);
      for_each_grid_term(g, position, kNotDerived, [&, n = width](std::int64_t pixel, T weight) {
        g.for_channels(n, [&](int c) { planes[(pixel * stride) + c] += weight * given[c]; });
      });
    }
  }

  GridGeometry g;
  ItemGroups channels;
  const T* grad;
  const T* grid;
  T* result;
};

/// An item is one coordinate of one position.
template <class T>
struct GridSampleGridGradient {
  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    const std::int64_t position = item / g.axes;
    const std::int64_t image = position / g.positions;
    const T* const from =
        grad + g.start_of(image, 0, g.positions) + (position % g.positions * g.pixel_stride());
    double sum = 0;
    const auto add_term = [&](std::int64_t pixel, T slope) {
      const T* const values = x + g.start_of(image, 0, g.pixels) + (pixel * g.pixel_stride());
      constexpr int kSums = 8;
      T products[kSums] = {};
      std::int64_t c = 0;
      for (; g.channels_last && c + kSums <= g.channels; c += kSums) {
        for (int k = 0; k < kSums; ++k) products[k] += from[c + k] * values[c + k];
      }
      double product = 0;
      for (const T part : products) product += part;
      for (; c < g.channels; ++c)
        product += from[g.start_of(0, c, g.positions)] * values[g.start_of(0, c, g.pixels)];
      sum += slope * product;
    };
    if (g.mode != GridGeometry::Mode::nearest)
      for_each_grid_term(g, grid + (position * g.axes), static_cast<int>(item % g.axes), add_term);
    result[item] = static_cast<T>(sum);
  }

  GridGeometry g;
  const T* grad;
  const T* x;
  const T* grid;
  T* result;
};

}  // namespace opweave::kernels
