// Scales the weights of Winograd's inner product, and guards it against those that would make it
// inexact: sparse, one-hot or of a wide range within a column.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/pairs.hpp"
#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/pairs_weights.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using tiles::kWidth;
constexpr int kVectors = tiles::kMostVectors;

/// A weight below this share of its column's level hardly adds to a sum. Of normally distributed
/// weights, about one in 40 is so small.
constexpr float kSmall = 1.0F / 32;
/// The share of a column that may be small. It is below the share of a row that must not be.
constexpr float kMostSmall = 1.0F / 10;
/// The weights that lie outside the pairs do not enter the level, and so need a bound of their own.
constexpr float kLargest = 0x1p20F;
/// The exponent of a column of zeros, which makes any finite sum zero.
constexpr float kExponentOfZeros = -1000;

/// Clears the panel's padding, and finds each column's mean magnitude. `shares[k]` becomes the sum
/// of row k's magnitudes, each over its column's mean.
void measure_panel(float* panel, std::int64_t depth, std::int64_t columns, float* means,
                   float* shares) {
  for (std::int64_t k = 0; columns < kWidth && k < depth; ++k)
    std::fill(panel + (k * kWidth) + columns, panel + ((k + 1) * kWidth), 0.0F);
  Vector scales[kVectors];
  for (Vector& sum : scales) sum = splat(0);
  for (std::int64_t k = 0; k < depth; ++k) {
    for (int v = 0; v < kVectors; ++v)
      scales[v] += hn::Abs(Whole().load(panel + (k * kWidth) + (v * kLanes)));
  }
  for (int v = 0; v < kVectors; ++v) {
    const Vector mean = scales[v] / splat(static_cast<float>(depth));
    Whole().store(mean, means + (v * kLanes));
    scales[v] = select(mean > splat(0x1p-126F), splat(1) / mean, splat(0));
  }
  for (std::int64_t k = 0; k < depth; ++k) {
    Vector sum = splat(0);
    for (int v = 0; v < kVectors; ++v)
      sum = hn::MulAdd(hn::Abs(Whole().load(panel + (k * kWidth) + (v * kLanes))), scales[v], sum);
    shares[k] = hn::ReduceSum(Floats(), sum);
  }
}

/// Replaces each column's mean magnitude by the exponent of its level.
void find_exponents(const float* columns, std::int64_t depth, const float* factors, float* means) {
  const Vector mean = Whole().load(means);
  const Vector scale = select(mean > splat(0x1p-126F), splat(1) / mean, splat(0));
  Vector energy = splat(0);
  for (std::int64_t k = 0; k < depth; k += 4) {
    const auto at = [&](std::int64_t i) HWY_ATTR {
      return Whole().load(columns + (i * kWidth)) * scale * splat(1 / factors[i]);
    };
    const Vector product = at(k) * at(k + 1);
    energy = hn::MulAdd(product, product, energy);
  }
  float levels[kLanes];
  Whole().store(hn::Sqrt(hn::Sqrt(energy * splat(4.0F / static_cast<float>(depth)))) * mean,
                levels);
  for (std::int64_t j = 0; j < kLanes; ++j) {
    means[j] = means[j] == 0              ? kExponentOfZeros
               : std::isnormal(levels[j]) ? std::round(std::log2(levels[j]))
                                          : 0;
  }
}

Vector unscaled(Vector weights, Vector exponents, float factor) {
  return hn::MulByFloorPow2(weights, exponents) * splat(factor);
}

/// Gives 1 if the guard admits the panel, 0 if it does not, and -1 if scaling has lost bits.
/// `exponents` comes with the columns' mean magnitudes.
float scale_panel(float* panel, std::int64_t depth, const float* factors, float* exponents,
                  float* corrections) {
  bool is_admitted = true;
  for (std::int64_t column = 0; column < kWidth; column += kLanes) {
    find_exponents(panel + column, depth, factors, exponents + column);
    const Vector exponent = Whole().load(exponents + column);
    const Mask is_zero = exponent == splat(kExponentOfZeros);
    const Vector scale = hn::MulByFloorPow2(splat(1), select(is_zero, splat(0), hn::Neg(exponent)));
    Vector small = splat(0);
    Vector correction = splat(0);
    Vector lost = splat(0);
    Mask is_exact = hn::FirstN(Floats(), kLanes);
    for (std::int64_t k = 0; k < depth; k += 4) {
      Vector quad[4];
      for (int i = 0; i < 4; ++i) {
        float* const place = panel + ((k + i) * kWidth) + column;
        const Vector given = Whole().load(place);
        quad[i] = given * splat(1 / factors[k + i]) * scale;
        Whole().store(quad[i], place);
        is_exact = hn::And(is_exact, hn::And(unscaled(quad[i], exponent, factors[k + i]) == given,
                                             hn::Abs(quad[i]) < splat(kLargest)));
        small += hn::IfThenElseZero(hn::Abs(quad[i]) < splat(kSmall), splat(1));
      }
      // Kahan's summation, so that the correction adds next to no error of its own.
      const Vector term = hn::MulSub(quad[0], quad[1], lost);
      const Vector sum = correction + term;
      lost = (sum - correction) - term;
      correction = sum;
    }
    if (!hn::AllTrue(Floats(), is_exact)) return -1;
    Whole().store(correction, corrections + column);
    const Mask is_dense = small <= splat(kMostSmall * static_cast<float>(depth));
    is_admitted = is_admitted && hn::AllTrue(Floats(), hn::Or(is_dense, is_zero));
  }
  return is_admitted ? 1 : 0;
}

void unscale_panel(const float* panel, std::int64_t depth, const float* factors,
                   const float* exponents, float* plain) {
  for (std::int64_t k = 0; k < depth; ++k) {
    for (std::int64_t j = 0; j < kWidth; j += kLanes) {
      const std::int64_t at = (k * kWidth) + j;
      Whole().store(unscaled(Whole().load(panel + at), Whole().load(exponents + j), factors[k]),
                    plain + at);
    }
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {
namespace {

/// A channel's factor from its share of the weights' magnitude, where the mean share is 1.
float factor_for(float share, std::int64_t position) {
  constexpr float kRange = 0x1p30F;
  const float size = std::exp2(std::round(std::log2(std::clamp(share, 1 / kRange, kRange))));
  // The top bit of a hash.
  auto bits = static_cast<std::uint64_t>(position) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 32)) * 0xD6E8FEB86659FD93;
  return bits >> 63 != 0 ? -size : size;
}

}  // namespace

HWY_EXPORT(measure_panel);
HWY_EXPORT(scale_panel);
HWY_EXPORT(unscale_panel);

std::int64_t PairedWeights::panels() const { return ceil_div(columns, panel_shape().width); }
std::int64_t PairedWeights::padded_columns() const { return panels() * panel_shape().width; }

bool PairedWeights::scale(float* packed, void* workspace, int threads) const {
  const std::int64_t width = panel_shape().width;
  float* const factors = packed + factors_start();
  float* const exponents = packed + exponents_start();
  float* const flags = packed + flags_start();
  auto* const shares = static_cast<float*>(workspace);
  const auto for_each_panel = [&](const auto& body) {
    parallel_for(panels(), threads_for(size(), threads),
                 [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                   for (std::int64_t p = begin; p < end; ++p) body(p, packed + (p * depth * width));
                 });
  };
  std::fill(factors, packed + size(), 0.0F);
  for_each_panel([&](std::int64_t p, float* panel) {
    HWY_DYNAMIC_DISPATCH(measure_panel)(panel, depth, std::min(width, columns - (p * width)),
                                        exponents + (p * width), shares + (p * depth));
  });
  for (std::int64_t p = 0; p < panels(); ++p)
    std::transform(factors, factors + depth, shares + (p * depth), factors, std::plus());
  const double mean = std::accumulate(factors, factors + depth, 0.0) / static_cast<double>(depth);
  if (!std::isnormal(mean)) return false;
  for (std::int64_t k = 0; k < depth; ++k)
    factors[k] = factor_for(static_cast<float>(factors[k] / mean), k);
  for_each_panel([&](std::int64_t p, float* panel) {
    flags[p] = HWY_DYNAMIC_DISPATCH(scale_panel)(panel, depth, factors, exponents + (p * width),
                                                 packed + corrections_start() + (p * width));
  });
  // With fewer than half of the panels, the gain would not repay scaling the left operand.
  const bool is_worth_it = std::count(flags, flags + panels(), -1.0F) == 0 &&
                           2 * std::count(flags, flags + panels(), 1.0F) >= panels();
  flags[panels()] = is_worth_it ? 1 : 0;
  return is_worth_it;
}

void PairedWeights::unscale(const float* packed, float* plain, int threads) const {
  const std::int64_t width = panel_shape().width;
  if (!is_scaled(packed)) return void(std::copy_n(packed, factors_start(), plain));
  parallel_for(panels(), threads_for(size(), threads),
               [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                 for (std::int64_t p = begin; p < end; ++p) {
                   HWY_DYNAMIC_DISPATCH(unscale_panel)(
                       packed + (p * depth * width), depth, packed + factors_start(),
                       packed + exponents_start() + (p * width), plain + (p * depth * width));
                 }
               });
}

}  // namespace opweave::kernels
#endif
