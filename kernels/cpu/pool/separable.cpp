// Each output row is made in two passes: the input rows under its windows are combined into one
// row, which is contiguous in every layout and so is all vector work, and that row is then reduced
// along its width, with the lanes of a pixel in a vector. This takes kernel + kernel steps for a
// window where one pass takes kernel * kernel, and the combined row stays in cache between the
// passes. Row-major data has no lanes, so there 16 combined rows, a cache line's worth, are
// transposed to stand in for them.

#include "kernels/cpu/pool/separable.hpp"

#include <algorithm>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool/separable.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/pool/pooling-inl.hpp"

#ifndef OW_SEPARABLE_ONCE
#define OW_SEPARABLE_ONCE
namespace opweave::kernels {
namespace {

constexpr std::int64_t kRowsPerGroup = 16;

/// A WeightedAxis once it is written out.
struct TapTable {
  std::int64_t input;
  std::int64_t output;
  const TapRange* ranges;
  const WeightedTap* taps;
};

struct WeightedWindow {
  const WeightedTap* taps;
  std::int64_t count;

  std::int64_t source(std::int64_t tap) const { return taps[tap].source; }
};

WeightedWindow window_at(const TapTable& axis, std::int64_t position) {
  return {axis.taps + axis.ranges[position].first, axis.ranges[position].count};
}

/// How output rows are cut into groups, and the floats that a thread needs for one group.
struct Groups {
  template <class Axis>
  Groups(const Separable<Axis>& work, bool locates)
      : rows(work.images * work.axes[0].output * work.axes[1].output),
        size(work.lanes == 1 ? std::clamp<std::int64_t>(rows, 1, kRowsPerGroup) : 1),
        count((rows + size - 1) / size),
        threads(static_cast<int>(std::clamp<std::int64_t>(count, 1, work.threads))) {
    const Axis& width = work.axes[2];
    const std::int64_t buffers = locates ? 4 : size > 1 ? 2 : 1;
    const std::int64_t pixels = buffers > 1 ? std::max(width.input, width.output) : width.input;
    divisors = whole_lines(size * work.lanes);
    buffer = whole_lines(pixels * size * work.lanes);
    scratch = divisors + (buffers * buffer);
  }

  static std::int64_t whole_lines(std::int64_t floats) { return (floats + 15) / 16 * 16; }
  std::int64_t bytes() const { return threads * scratch * std::int64_t{sizeof(float)}; }

  std::int64_t rows;
  std::int64_t size;
  std::int64_t count;
  int threads;
  std::int64_t divisors;
  std::int64_t buffer;
  std::int64_t scratch;
};

/// One thread's range of groups, with the operands and its scratch memory.
struct Share {
  const Groups& groups;
  std::int64_t begin;
  std::int64_t end;
  const float* x;
  float* y;
  std::int64_t* indices;
  float* scratch;
};

}  // namespace
}  // namespace opweave::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::pooling {
namespace {

/// From [rows][columns] to [columns][rows], in squares of four.
HWY_NOINLINE void transpose(const float* from, std::int64_t rows, std::int64_t columns, float* to) {
  const hn::Full128<float> four;
  const auto square = [&](const float* in, float* out) {
    const auto r0 = hn::LoadU(four, in);
    const auto r1 = hn::LoadU(four, in + columns);
    const auto r2 = hn::LoadU(four, in + (2 * columns));
    const auto r3 = hn::LoadU(four, in + (3 * columns));
    const auto even_left = hn::InterleaveLower(four, r0, r2);
    const auto odd_left = hn::InterleaveLower(four, r1, r3);
    const auto even_right = hn::InterleaveUpper(four, r0, r2);
    const auto odd_right = hn::InterleaveUpper(four, r1, r3);
    hn::StoreU(hn::InterleaveLower(four, even_left, odd_left), four, out);
    hn::StoreU(hn::InterleaveUpper(four, even_left, odd_left), four, out + rows);
    hn::StoreU(hn::InterleaveLower(four, even_right, odd_right), four, out + (2 * rows));
    hn::StoreU(hn::InterleaveUpper(four, even_right, odd_right), four, out + (3 * rows));
  };
  if (rows < 4 || columns < 4) {
    for (std::int64_t r = 0; r < rows; ++r) {
      for (std::int64_t c = 0; c < columns; ++c) to[(c * rows) + r] = from[(r * columns) + c];
    }
    return;
  }
  for (std::int64_t band = 0; band < rows; band += kRowsPerGroup) {
    for (std::int64_t c = 0; c < columns; c += 4) {
      for (std::int64_t r = band; r < std::min(band + kRowsPerGroup, rows); r += 4) {
        // A square that would cross an edge overlaps its neighbour instead.
        const std::int64_t row = std::min(r, rows - 4);
        const std::int64_t column = std::min(c, columns - 4);
        square(from + (row * columns) + column, to + (column * rows) + row);
      }
    }
  }
}

void transpose(Partials from, std::int64_t rows, std::int64_t columns, Partials to) {
  transpose(from.values, rows, columns, to.values);
  if (from.positions != nullptr) transpose(from.positions, rows, columns, to.positions);
}

/// Reduces `term(source)` over the taps of a window.
template <class R, class Window, class Term>
HWY_INLINE R fold_window(Window window, Term term) {
  return fold<R>(window.count, [=](std::int64_t tap) {
    R result = term(window.source(tap));
    if constexpr (std::is_same_v<Window, WeightedWindow>) {
      result.value = result.value * splat(window.taps[tap].weight);
    }
    return result;
  });
}

template <class R, class Axis>
constexpr bool kAverages = std::is_same_v<R, Sum> && std::is_same_v<Axis, PoolAxis>;

/// The first pass for output row `row`, into row `slot` of `to`. An ArgMax records the position at
/// which the winning input row starts, and the second pass adds the column.
template <class R, class Axis>
HWY_INLINE void combine_rows(const Separable<Axis>& work, const float* x, std::int64_t row,
                             std::int64_t slot, Partials to, float* divisors) {
  const std::int64_t height = work.axes[1].input;
  const std::int64_t width = work.axes[2].input;
  const std::int64_t length = width * work.lanes;
  const std::int64_t plane = row / work.axes[1].output;
  const float* image = x + (plane / work.axes[0].output * work.axes[0].input * height * length);
  const auto deep = window_at(work.axes[0], plane % work.axes[0].output);
  const auto down = window_at(work.axes[1], row % work.axes[1].output);
  for_each_vector(length, [&](std::int64_t i, auto access) {
    const R combined = fold_window<R>(deep, [=](std::int64_t d) {
      return fold_window<R>(down, [=](std::int64_t h) {
        const std::int64_t line = (d * height) + h;
        return found<R>(access.load(image + (line * length) + i), position(line * width));
      });
    });
    to.store(combined, access, (slot * length) + i);
  });
  if constexpr (kAverages<R, Axis>) {
    std::fill_n(divisors + (slot * work.lanes), work.lanes,
                static_cast<float>(deep.divisor) * static_cast<float>(down.divisor));
  }
}

/// The second pass. `divisors` has the other axes' factor for each lane of an average.
template <class R, class Axis>
HWY_INLINE void reduce_width(const Axis width, std::int64_t lanes, Partials from,
                             const float* divisors, Partials to) {
  for (std::int64_t out = 0; out < width.output; ++out) {
    const auto across = window_at(width, out);
    for_each_vector(lanes, [&](std::int64_t i, auto access) {
      R result = fold_window<R>(across, [=](std::int64_t w) {
        R column = from.load<R>(access, (w * lanes) + i);
        if constexpr (kLocates<R>) column.where = column.where + position(w);
        return column;
      });
      if constexpr (kAverages<R, Axis>) {
        result.value = result.value / (access.load_or(1, divisors + i) *
                                       splat(static_cast<float>(across.divisor)));
      }
      to.store(result, access, (out * lanes) + i);
    });
  }
}

template <class R, class Axis>
HWY_NOINLINE HWY_FLATTEN void run_share(const Separable<Axis>& work, const Share& share) {
  const Groups& groups = share.groups;
  const Axis& width = work.axes[2];
  float* const divisors = share.scratch;
  const auto buffer = [&](int number) {
    float* const values = divisors + groups.divisors + (number * groups.buffer);
    return Partials{values, kLocates<R> ? values + (2 * groups.buffer) : nullptr};
  };
  const Partials a = buffer(0);
  const Partials b = buffer(1);
  for (std::int64_t group = share.begin; group < share.end; ++group) {
    const std::int64_t first = group * groups.size;
    const std::int64_t rows = std::min(groups.size, groups.rows - first);
    const std::int64_t lanes = rows * work.lanes;
    const std::int64_t start = first * width.output * work.lanes;
    const Partials results = kLocates<R> ? b : Partials{share.y + start};
    for (std::int64_t slot = 0; slot < rows; ++slot) {
      combine_rows<R>(work, share.x, first + slot, slot, a, divisors);
    }
    const bool turns = rows > 1;
    if (turns) transpose(a, rows, width.input, b);
    reduce_width<R>(width, lanes, turns ? b : a, divisors, turns ? a : results);
    if (turns) transpose(a, width.output, rows, results);
    if (kLocates<R>) results.deliver(0, width.output * lanes, start, share.y, share.indices);
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE::pooling

namespace opweave::kernels::HWY_NAMESPACE {
namespace {

void pool_share(const Pool& pool, const Share& share) {
  using namespace pooling;
  switch (pool.kind) {
    case PoolKind::average: return run_share<Sum>(pool.windows, share);
    case PoolKind::max: return run_share<Max>(pool.windows, share);
    case PoolKind::max_with_indices: return run_share<ArgMax>(pool.windows, share);
  }
}

void sum_share(const Separable<TapTable>& sum, const Share& share) {
  pooling::run_share<pooling::Sum>(sum, share);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(pool_share);
HWY_EXPORT(sum_share);

std::int64_t workspace_bytes(const Pool& pool) {
  return Groups(pool.windows, pool.kind == PoolKind::max_with_indices).bytes();
}

void run(const Pool& pool, const float* x, float* y, std::int64_t* indices, void* workspace) {
  const Groups groups(pool.windows, pool.kind == PoolKind::max_with_indices);
  parallel_for(groups.count, groups.threads, [&](std::int64_t begin, std::int64_t end, int thread) {
    float* const scratch = static_cast<float*>(workspace) + (thread * groups.scratch);
    HWY_DYNAMIC_DISPATCH(pool_share)(pool, {groups, begin, end, x, y, indices, scratch});
  });
}

std::int64_t workspace_bytes(const WeightedSum& sum) {
  std::int64_t bytes = Groups(sum, false).bytes();
  for (const WeightedAxis& axis : sum.axes) {
    bytes += (axis.output * std::int64_t{sizeof(TapRange)}) +
             (axis.taps * std::int64_t{sizeof(WeightedTap)});
  }
  return bytes;
}

void run(const WeightedSum& sum, const float* x, float* y, void* workspace) {
  const Groups groups(sum, false);
  Separable<TapTable> tables{sum.images, {}, sum.lanes, sum.threads};
  void* next = static_cast<std::byte*>(workspace) + groups.bytes();
  for (int i = 0; i < 3; ++i) {
    const WeightedAxis& axis = sum.axes[i];
    auto* const ranges = static_cast<TapRange*>(next);
    auto* const taps = reinterpret_cast<WeightedTap*>(ranges + axis.output);
    axis.fill(ranges, taps);
    tables.axes[i] = {axis.input, axis.output, ranges, taps};
    next = taps + axis.taps;
  }
  parallel_for(groups.count, groups.threads, [&](std::int64_t begin, std::int64_t end, int thread) {
    float* const scratch = static_cast<float*>(workspace) + (thread * groups.scratch);
    HWY_DYNAMIC_DISPATCH(sum_share)(tables, {groups, begin, end, x, y, nullptr, scratch});
  });
}

}  // namespace opweave::kernels
#endif
