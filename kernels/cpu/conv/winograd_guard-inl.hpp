// The guard, which decides whether Winograd's transform is accurate enough for an input tile. This
// file is compiled for each instruction set.
//
// F(4x4, 3x3) mixes all 6x6 pixels of a tile, so each result's rounding error follows the whole
// tile and not its own 3x3 window. That is harmless while every window holds a fair share of the
// tile's energy, which is its sum of squares. Other tiles are convolved directly. F(2x2, 3x3) never
// mixes a pixel into a result whose window lacks it, and only needs values that cannot overflow.
//
// Channels can have very different scales, so each channel's energy is weighted by a factor that
// comes from the filters. In the tile's energy the factor is the largest relative weight that any
// filter gives the channel, and in a window's energy it follows the smallest. A large channel that
// some filter ignores then cannot hide an outlier in another channel from the test.

#if defined(OW_WINOGRAD_GUARD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_WINOGRAD_GUARD_INL
#undef OW_WINOGRAD_GUARD_INL
#else
#define OW_WINOGRAD_GUARD_INL
#endif

#include <algorithm>
#include <limits>

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::guard {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// A tile may have this many times the energy of its weakest window. A uniform tile has 4 times.
inline constexpr float kMostContrast = 32 * 32;
/// In trained networks, the filter that weights a channel least is 10 to 45 times weaker than the
/// one that weights it most. Up to this ratio, squared, a channel counts in full in a window.
inline constexpr float kEvenWeights = 64 * 64;
/// A finite energy bounds the pixels by 2^64. With this bound on the sum of a filter's squares
/// for one channel, no intermediate value can overflow.
inline constexpr float kLargestSquares = 0x1p48F;
/// Below this energy, the squares may have underflowed.
inline constexpr float kLeastEnergy = 0x1p-100F;
/// Keeps the products with a channel's factor away from subnormal numbers, which are slow.
inline constexpr float kLeastFactor = 0x1p-60F;

/// Finds each channel's factors from `squares`, which it overwrites. That is [channel][filter], the
/// sum of squares of the taps, for a number of `filters` that is padded to whole vectors.
HWY_INLINE void find_factors(float* squares, std::int64_t channels, std::int64_t filters,
                             float* in_tile, float* in_window) {
  bool may_overflow = false;
  for (std::int64_t f = 0; f < filters; f += kLanes) {
    const auto at = [&](std::int64_t c) { return squares + (c * filters) + f; };
    Vector largest = splat(0);
    for (std::int64_t c = 0; c < channels; ++c) largest = maximum(largest, Whole().load(at(c)));
    may_overflow = may_overflow || !hn::AllTrue(Floats(), largest <= splat(kLargestSquares));
    // A filter of zeros must not affect the factors, so it is marked with -1.
    const Mask counts = largest >= splat(kLeastEnergy);
    const Vector scale = splat(1) / select(counts, largest, splat(1));
    for (std::int64_t c = 0; c < channels; ++c)
      Whole().store(select(counts, Whole().load(at(c)) * scale, splat(-1)), at(c));
  }
  for (std::int64_t c = 0; c < channels; ++c) {
    Vector most = splat(kLeastFactor);
    Vector least = splat(1);
    for (std::int64_t f = 0; f < filters; f += kLanes) {
      const Vector share = Whole().load(squares + (c * filters) + f);
      most = hn::Max(most, share);
      least = hn::Min(least, hn::Abs(share));
    }
    in_tile[c] = may_overflow ? kInfinity : hn::ReduceMax(Floats(), most);
    in_window[c] = std::min(in_tile[c], kEvenWeights * hn::ReduceMin(Floats(), least));
    if (in_window[c] < kLeastFactor) in_window[c] = 0;
  }
}

/// One pixel's sum of squares, with a factor for each channel.
HWY_INLINE float energy_of(const float* pixel, const float* factors, std::int64_t channels) {
  Vector energy = splat(0);
  for_each_vector(channels, [&](std::int64_t c, auto access) {
    const Vector values = access.load(pixel + c);
    energy = hn::MulAdd(values * values, access.load(factors + c), energy);
  });
  return hn::ReduceSum(Floats(), energy);
}

/// Watches a tile's pixels while the input transform loads them, and then judges the tile.
template <int kSide>
class TileGuard {
 public:
  static constexpr int kSpan = kSide + 2;
  using Pixels = const float* [kSpan][kSpan];

  TileGuard(const float* in_tile, const float* in_window, std::int64_t channels)
      : in_tile_(in_tile), in_window_(in_window), channels_(channels) {}

  /// Takes in the vector of channels from `c` on of pixel (i, j).
  template <class Access>
  HWY_INLINE void see(int i, int j, Vector pixel, std::int64_t c, Access access) {
    squares_[i % 2] = hn::MulAdd(pixel, pixel, squares_[i % 2]);
    if (kSide == 4 && i / 2 == 1 && j / 2 == 1) {
      Vector& energy = centre_[i - 2][j - 2];
      energy = hn::MulAdd(pixel * pixel, access.load(in_window_ + c), energy);
    }
  }

  /// Adds a vector of channels to the tile's energy. Call it after `see` has had all its pixels.
  template <class Access>
  HWY_INLINE void close(std::int64_t c, Access access) {
    tile_ = hn::MulAdd(squares_[0] + squares_[1], access.load(in_tile_ + c), tile_);
    squares_[0] = squares_[1] = splat(0);
  }

  /// Whether the tile may be transformed. It has `height` by `length` outputs, which is fewer than
  /// kSide at the image's edge.
  HWY_INLINE bool admits(const Pixels& pixels, std::int64_t height, std::int64_t length) const {
    const float tile = hn::ReduceSum(Floats(), tile_);
    if (!(tile < kInfinity)) return false;
    if constexpr (kSide == 2) return true;
    if (tile < kLeastEnergy) return is_all_zeros(pixels, channels_);
    // Each window holds one of the four pixels at the centre. Usually these alone have enough
    // energy, and the windows need not be summed.
    const float needed = tile / kMostContrast;
    const auto suffices = [&](int i, int j) HWY_ATTR {
      return (i == 1 && height < kSide) || (j == 1 && length < kSide) ||
             hn::ReduceSum(Floats(), centre_[i][j]) >= needed;
    };
    return (suffices(0, 0) && suffices(0, 1) && suffices(1, 0) && suffices(1, 1)) ||
           weakest_window(pixels, in_window_, channels_, height, length) >= needed;
  }

 private:
  HWY_NOINLINE static bool is_all_zeros(const Pixels& pixels, std::int64_t channels) {
    Vector bits = splat(0);
    for (const auto& line : pixels) {
      for (const float* pixel : line) {
        for_each_vector(channels, [&](std::int64_t c, auto access) {
          bits = hn::Or(bits, access.load(pixel + c));
        });
      }
    }
    return hn::AllTrue(Floats(), bits == splat(0));
  }

  HWY_NOINLINE static float weakest_window(const Pixels& pixels, const float* factors,
                                           std::int64_t channels, std::int64_t height,
                                           std::int64_t length) {
    // The energy of three pixels side by side.
    float thirds[kSpan][kSide];
    for (int i = 0; i < height + 2; ++i) {
      float line[kSpan] = {};
      for (int j = 0; j < length + 2; ++j) line[j] = energy_of(pixels[i][j], factors, channels);
      for (int j = 0; j < length; ++j) thirds[i][j] = line[j] + line[j + 1] + line[j + 2];
    }
    float weakest = kInfinity;
    for (int i = 0; i < height; ++i) {
      for (int j = 0; j < length; ++j)
        weakest = std::min(weakest, thirds[i][j] + thirds[i + 1][j] + thirds[i + 2][j]);
    }
    return weakest;
  }

  const float* in_tile_;
  const float* in_window_;
  std::int64_t channels_;
  /// Two accumulators, which halves the chain of dependent additions.
  Vector squares_[2] = {splat(0), splat(0)};
  Vector tile_ = splat(0);
  Vector centre_[2][2] = {{splat(0), splat(0)}, {splat(0), splat(0)}};
};

}  // namespace opweave::kernels::HWY_NAMESPACE::guard
HWY_AFTER_NAMESPACE();

#endif
