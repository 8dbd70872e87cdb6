// Each output row is made in two passes: the input rows under its windows are combined into one
// row, which is contiguous in every layout and so is all vector work, and that row is then pooled
// along its width. This takes kernel + kernel steps for a window where one pass takes
// kernel * kernel, and the combined row stays in cache between the passes.

#include "kernels/cpu/pool.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

/// The taps of one window that fall inside the input.
struct Taps {
  std::int64_t first;
  std::int64_t count;
  /// This axis's factor of an average's divisor.
  std::int64_t weight;
};

Taps taps_of(const PoolAxis& axis, std::int64_t position, Pool::Kind kind) {
  const std::int64_t start = (position * axis.stride) - axis.padding;
  const auto taps_before = [&](std::int64_t end) {
    const std::int64_t room = std::max<std::int64_t>(end - start, 0);
    return std::min(axis.kernel,
                    axis.dilation == 1 ? room : (room + axis.dilation - 1) / axis.dilation);
  };
  const std::int64_t skipped = taps_before(0);
  const std::int64_t count = taps_before(axis.input) - skipped;
  return {start + (skipped * axis.dilation), count,
          kind == Pool::Kind::average ? count : taps_before(axis.input + axis.padding_end)};
}

struct Max {
  static constexpr float kStart = -std::numeric_limits<float>::infinity();
  static HWY_INLINE Vector combine(Vector a, Vector b) { return maximum(a, b); }
  static float combine(float a, float b) { return a > b || std::isnan(a) ? a : b; }
  template <class V>
  static HWY_INLINE V finish(V value, V /*divisor*/) {
    return value;
  }
};

struct Average {
  static constexpr float kStart = 0;
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    return a + b;
  }
  template <class V>
  static HWY_INLINE V finish(V sum, V divisor) {
    return sum / divisor;
  }
};

template <class Reduction>
void pool_row(const Pool& pool, const float* image, Taps deep, Taps down, float* combined,
              float* y) {
  const PoolAxis& height = pool.axes[1];
  const PoolAxis& width = pool.axes[2];
  const std::int64_t lanes = pool.lanes;
  const std::int64_t row = width.input * lanes;
  const std::int64_t row_step = height.dilation * row;
  const std::int64_t plane_step = pool.axes[0].dilation * height.input * row;
  const std::int64_t corner = ((deep.first * height.input) + down.first) * row;
  for_each_vector(row, [&](std::int64_t i, auto access) {
    Vector value = splat(Reduction::kStart);
    for (std::int64_t d = 0; d < deep.count; ++d) {
      for (std::int64_t h = 0; h < down.count; ++h) {
        value = Reduction::combine(
            value, access.load(image + corner + (d * plane_step) + (h * row_step) + i));
      }
    }
    access.store(value, combined + i);
  });

  const std::int64_t step = width.dilation * lanes;
  for (std::int64_t w = 0; w < width.output; ++w, y += lanes) {
    const Taps across = taps_of(width, w, pool.kind);
    const std::int64_t first = across.first * lanes;
    const auto divisor = static_cast<float>(deep.weight * down.weight * across.weight);
    if (lanes == 1) {
      float value = Reduction::kStart;
      for (std::int64_t k = 0; k < across.count; ++k) {
        value = Reduction::combine(value, combined[first + (k * step)]);
      }
      *y = Reduction::finish(value, divisor);
      continue;
    }
    for_each_vector(lanes, [&](std::int64_t i, auto access) {
      Vector value = splat(Reduction::kStart);
      for (std::int64_t k = 0; k < across.count; ++k) {
        value = Reduction::combine(value, access.load(combined + first + (k * step) + i));
      }
      access.store(Reduction::finish(value, splat(divisor)), y + i);
    });
  }
}

void pool_rows(const Pool& pool, std::int64_t begin, std::int64_t end, const float* x, float* y,
               float* combined) {
  const auto& [depth, height, width] = pool.axes;
  const auto run_row = pool.kind == Pool::Kind::max ? pool_row<Max> : pool_row<Average>;
  for (std::int64_t row = begin; row < end; ++row) {
    const std::int64_t plane = row / height.output;
    const std::int64_t image = plane / depth.output;
    run_row(pool, x + (image * depth.input * height.input * width.input * pool.lanes),
            taps_of(depth, plane % depth.output, pool.kind),
            taps_of(height, row % height.output, pool.kind), combined,
            y + (row * width.output * pool.lanes));
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(pool_rows);

namespace {

/// In floats, with a cache line between one thread's row and the next.
std::int64_t combined_row_size(const Pool& pool) { return (pool.axes[2].input * pool.lanes) + 16; }

}  // namespace

std::int64_t workspace_bytes(const Pool& pool) {
  return pool.threads * combined_row_size(pool) * std::int64_t{sizeof(float)};
}

void run(const Pool& pool, const float* x, float* y, void* workspace) {
  parallel_for(pool.images * pool.axes[0].output * pool.axes[1].output, pool.threads,
               [&](std::int64_t begin, std::int64_t end, int thread) {
                 float* combined =
                     static_cast<float*>(workspace) + (thread * combined_row_size(pool));
                 HWY_DYNAMIC_DISPATCH(pool_rows)(pool, begin, end, x, y, combined);
               });
}

}  // namespace opweave::kernels
#endif
