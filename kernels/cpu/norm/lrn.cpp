// All channels of a few pixels are copied to a strip of [channels][width] floats with zeros on both
// sides. A window's sum is then a sum of shifted strips, whatever the layout, and the output may
// overwrite an input. The strip is one pixel wide if channels are adjacent in memory, and otherwise
// a few cache lines.

#include "kernels/cpu/norm/lrn.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm/lrn.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

HWY_NOINLINE Vector inverse_power_by_lanes(Vector base, float beta) {
  float lanes[kLanes];
  Whole().store(base, lanes);
  for (float& lane : lanes) lane = std::pow(lane, -beta);
  return Whole().load(lanes);
}

/// `base ^ -beta`.
HWY_INLINE Vector inverse_power(Vector base, float beta) {
  if (beta == 0.75F) {
    const Vector root = hn::Sqrt(base);
    return splat(1) / (root * hn::Sqrt(root));
  }
  // Highway's Log is only defined for positive, normal and finite numbers.
  const Mask ordinary =
      hn::And(base >= splat(std::numeric_limits<float>::min()), hn::IsFinite(base));
  if (!hn::AllTrue(Floats(), ordinary)) return inverse_power_by_lanes(base, beta);
  return exp(hn::Log(Floats(), base) * splat(-beta));
}

/// Replaces `values`, which are the gradient or a copy of `x`, with the output. `ratios` is null in
/// a forward pass. It and `x` have zeros on both sides.
HWY_FLATTEN void normalize_strip(const norms::Lrn& given, std::int64_t width, const float* x,
                                 float* values, float* ratios) {
  const norms::Lrn lrn = given;
  const std::int64_t count = lrn.channels * width;
  for_each_vector(count, [&](std::int64_t i, auto access) {
    Vector squares = splat(0);
    for (std::int64_t step = -lrn.before; step <= lrn.after; ++step) {
      const Vector neighbour = access.load(x + i + (step * width));
      squares = hn::MulAdd(neighbour, neighbour, squares);
    }
    const Vector base = hn::MulAdd(squares, splat(lrn.weight), splat(lrn.k));
    const Vector direct = access.load(values + i) * inverse_power(base, lrn.beta);
    access.store(direct, values + i);
    if (ratios != nullptr) access.store(direct * access.load(x + i) / base, ratios + i);
  });
  if (ratios == nullptr) return;
  const Vector factor = splat(2 * lrn.weight * lrn.beta);
  for_each_vector(count, [&](std::int64_t i, auto access) {
    // The channels whose windows hold this one.
    Vector sum = splat(0);
    for (std::int64_t step = -lrn.after; step <= lrn.before; ++step) {
      sum += access.load(ratios + i + (step * width));
    }
    access.store(hn::NegMulAdd(factor * access.load(x + i), sum, access.load(values + i)),
                 values + i);
  });
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels::norms {
namespace {

struct Strips {
  explicit Strips(const Lrn& lrn)
      : width(lrn.lanes == 1 ? std::min<std::int64_t>(lrn.pixels, 64) : 1),
        per_image((lrn.pixels + width - 1) / width),
        slabs((lrn.channels + lrn.lanes - 1) / lrn.lanes),
        margin(std::max(lrn.before, lrn.after) * width),
        size(((lrn.channels * width) + (2 * margin) + 15) / 16 * 16) {}

  /// Each thread has three strips: x, the values and the ratios.
  static constexpr std::int64_t kPerThread = 3;

  std::int64_t width;
  std::int64_t per_image;
  std::int64_t slabs;
  std::int64_t margin;
  /// In floats, with the margins, and a whole number of cache lines.
  std::int64_t size;
};

/// Calls `visit(offset in the array, count, offset in the strip)` for each run of a strip.
template <class Visit>
void for_each_run(const Lrn& lrn, const Strips& strips, std::int64_t strip, const Visit& visit) {
  const std::int64_t pixel = strip % strips.per_image * strips.width;
  const std::int64_t pixels = std::min(strips.width, lrn.pixels - pixel);
  std::int64_t slab = strip / strips.per_image * strips.slabs;
  for (std::int64_t channel = 0; channel < lrn.channels; channel += lrn.lanes, ++slab) {
    visit(((slab * lrn.pixels) + pixel) * lrn.lanes,
          pixels * std::min(lrn.lanes, lrn.channels - channel), channel * strips.width);
  }
}

}  // namespace

HWY_EXPORT(normalize_strip);

std::int64_t workspace_bytes(const Lrn& lrn) {
  return lrn.threads * Strips::kPerThread * Strips(lrn).size * std::int64_t{sizeof(float)};
}

void run(const Lrn& lrn, const Source& x, const Source& grad, const Destination& out,
         void* workspace) {
  const Strips strips(lrn);
  const bool backward = grad.data != nullptr;
  const std::int64_t floats = Strips::kPerThread * strips.size;
  parallel_for(lrn.images * strips.per_image, lrn.threads,
               [&](std::int64_t begin, std::int64_t end, int thread) {
                 float* const memory = static_cast<float*>(workspace) + (thread * floats);
                 std::fill_n(memory, floats, 0.0F);
                 float* const data = memory + strips.margin;
                 float* const values = data + strips.size;
                 for (std::int64_t strip = begin; strip < end; ++strip) {
                   for_each_run(lrn, strips, strip, [&](auto offset, auto count, auto place) {
                     x.read(offset, count, data + place);
                     if (backward) grad.read(offset, count, values + place);
                   });
                   if (!backward) std::copy_n(data, lrn.channels * strips.width, values);
                   HWY_DYNAMIC_DISPATCH(normalize_strip)(lrn, strips.width, data, values,
                                                         backward ? values + strips.size : nullptr);
                   for_each_run(lrn, strips, strip, [&](auto offset, auto count, auto place) {
                     out.write(offset, count, values + place);
                   });
                 }
               });
}

}  // namespace opweave::kernels::norms
#endif
