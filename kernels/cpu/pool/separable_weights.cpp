// The per-axis tables of weighted sums. A backward operator gathers through the transposed table
// where a scatter would be more obvious, so that each result has one writer and a fixed order.

#include <algorithm>

#include "kernels/common/resize_filter.hpp"
#include "kernels/cpu/pool/separable.hpp"

namespace opweave::kernels {

WeightedAxis resize_weights(const ResizeAxis& axis) {
  return {axis.input, axis.output, axis.output * axis.most_taps(),
          [axis](TapRange* ranges, WeightedTap* taps) {
            for (std::int64_t out = 0; out < axis.output; ++out) {
              TapRange& range = ranges[out] = {out * axis.most_taps(), 0};
              for_each_resize_tap(
                  axis, out, [&](WeightedTap tap) { taps[range.first + range.count++] = tap; });
            }
          }};
}

WeightedAxis backward_weights(const ResizeAxis& axis) {
  const auto counting_sort = [axis](TapRange* ranges, WeightedTap* taps) {
    const auto for_each_tap = [&](const auto& visit) {
      for (std::int64_t out = 0; out < axis.output; ++out) {
        for_each_resize_tap(axis, out, [&](WeightedTap tap) {
          visit(ranges[tap.source], WeightedTap{out, tap.weight});
        });
      }
    };
    std::fill_n(ranges, axis.input, TapRange{0, 0});
    for_each_tap([](TapRange& range, WeightedTap) { ++range.count; });
    for (std::int64_t in = 0, first = 0; in < axis.input; ++in) {
      const std::int64_t count = ranges[in].count;
      ranges[in] = {first, 0};
      first += count;
    }
    for_each_tap(
        [&](TapRange& range, WeightedTap tap) { taps[range.first + range.count++] = tap; });
  };
  return {axis.output, axis.input, axis.output * axis.most_taps(), counting_sort};
}

WeightedAxis backward_weights(const PoolAxis& average) {
  // Windows only move forwards, so the windows that hold an input position are consecutive. All
  // positions can therefore use ranges of one list, which has a tap for each window.
  const auto sweep = [average](TapRange* ranges, WeightedTap* taps) {
    std::int64_t passed = 0;
    std::int64_t reached = 0;
    for (std::int64_t out = 0; out <= average.output; ++out) {
      const bool last = out == average.output;
      const PoolWindow window = last ? PoolWindow{average.input, 1, 0, 1} : window_at(average, out);
      if (!last) taps[out] = {out, 1 / static_cast<float>(window.divisor)};
      for (; reached < window.first + window.count; ++reached) ranges[reached].first = out;
      for (; passed < window.first; ++passed) ranges[passed].count = out - ranges[passed].first;
    }
  };
  return {average.output, average.input, average.output, sweep};
}

}  // namespace opweave::kernels
