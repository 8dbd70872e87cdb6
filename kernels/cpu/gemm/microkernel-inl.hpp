// A tile of the result stays in registers over the whole depth: 6 rows by 4 vectors where there are
// 32 registers, and 6 by 2 where there are 16. A step loads one row of the panel and broadcasts one
// element of each left row, which is under one load for two multiply-adds. L2 can feed that, so
// neither operand has to fit in L1, and the left one is read in place, unpacked.

#if defined(OW_MICROKERNEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_MICROKERNEL_INL
#undef OW_MICROKERNEL_INL
#else
#define OW_MICROKERNEL_INL
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "kernels/cpu/gemm/epilogue-inl.hpp"
#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/simd/isa.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::tiles {

inline constexpr int kMostVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
inline constexpr std::int64_t kWidth = kMostVectors * kLanes;

/// Calls `body(r, v)` for each vector of a tile.
template <int kRows, int kVectors, class Body>
HWY_INLINE void for_each_in_tile(const Body& body) {
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) body(r, v);
  }
}

/// `row_of(r)` is the row of the result that the tile's row r goes to.
template <int kRows, int kVectors, class Access, class RowOf>
HWY_INLINE void store_rows(Vector (&sums)[kRows][kVectors], const RegisterEpilogue& epilogue,
                           Access last, const RowOf& row_of) {
  const auto load = [&](const float* row, int v) {
    return v + 1 < kVectors ? Whole().load(row + (v * kLanes)) : last.load(row + (v * kLanes));
  };
  const auto each = [](const auto& body) { for_each_in_tile<kRows, kVectors>(body); };
  if (epilogue.bias != nullptr) each([&](int r, int v) { sums[r][v] += load(epilogue.bias, v); });
  if (epilogue.addend != nullptr)
    each([&](int r, int v) {
      sums[r][v] += load(epilogue.addend + (row_of(r) * epilogue.addend_stride), v);
    });
  if (epilogue.clamps())
    each([&](int r, int v) {
      sums[r][v] = clamped(sums[r][v], splat(epilogue.low), splat(epilogue.high));
    });
  if (epilogue.is_hardswish) each([&](int r, int v) { sums[r][v] = hard_swished(sums[r][v]); });
  each([&](int r, int v) {
    float* const place = epilogue.result + (row_of(r) * epilogue.stride) + (v * kLanes);
    v + 1 < kVectors ? Whole().store(sums[r][v], place) : last.store(sums[r][v], place);
  });
}

template <int kRows, int kVectors, class Access>
HWY_INLINE void store_tile(Vector (&sums)[kRows][kVectors], const RegisterEpilogue& epilogue,
                           Access last) {
  store_rows(sums, epilogue, last, [](int r) { return r; });
}

template <int kVectors, bool kToWrite>
HWY_INLINE void fetch_rows(const float* row, std::int64_t stride, int rows) {
  for (int r = 0; r < rows; ++r, row += stride) {
    for (std::int64_t i = 0; i < kVectors * kLanes; i += kFloatsInLine)
      __builtin_prefetch(row + i, kToWrite ? 1 : 0);
  }
}

template <class Step, int kRows, int kVectors>
HWY_FLATTEN void multiply_tile(const GemmTile& p, std::int64_t row, const char* upcoming,
                               std::int64_t pace) {
  // Prefetch the next tile's result, whose cache lines may be in another core's cache.
  fetch_rows<kVectors, true>(p.epilogue.result + ((row + kRows) * p.epilogue.stride),
                             p.epilogue.stride, kRows);
  if (p.epilogue.addend != nullptr && p.epilogue.addend != p.epilogue.result)
    fetch_rows<kVectors, false>(p.epilogue.addend + (row * p.epilogue.addend_stride),
                                p.epilogue.addend_stride, kRows);
  Vector sums[kRows][kVectors];
  for_each_in_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = hn::Zero(Floats()); });
  const float* panel = p.panel;
  const std::int32_t* const end = p.offsets + p.depth;
  for (std::int64_t segment = 0; segment < p.segments; ++segment) {
    if (segment > 0) panel += p.gap;
    const float* left[kRows];
    for (int r = 0; r < kRows; ++r) left[r] = p.indirection[(segment * p.rows) + row + r] + p.shift;
    const std::int32_t* offset = p.offsets;
    do {
      Vector right[kVectors];
      for (int v = 0; v < kVectors; ++v) right[v] = Whole().load(panel + (v * kLanes));
      __builtin_prefetch(upcoming, 0, 2);
      if constexpr (kVectors > 2) __builtin_prefetch(upcoming + 64, 0, 2);
      const std::int64_t k = *offset;
      for_each_in_tile<kRows, kVectors>(
          [&](int r, int v) { sums[r][v] = Step::apply(splat(left[r][k]), right[v], sums[r][v]); });
      panel += kWidth;
      upcoming += pace;
    } while (++offset != end);
  }
  // Without this fence, the compiler would compute the epilogue's addresses ahead of the loop, and
  // spill them.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const RegisterEpilogue epilogue = p.epilogue.at(row, 0);
  const std::int64_t rest = p.columns - ((kVectors - 1) * kLanes);
  if (rest == kLanes) return store_tile(sums, epilogue, Whole());
  store_tile(sums, epilogue, Part{static_cast<std::size_t>(rest)});
}

template <class Step, int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tile<Step, (kIndex % kTileHeight) + 1, (kIndex / kTileHeight) + 1>...};
}

/// Cuts the rows into register tiles, and calls `body(row, rows, ahead, pace)` for each. The
/// prefetch of `upcoming_bytes` is spread over all the tiles: a tile starts at byte `ahead`, and
/// advances by `pace` bytes, at most one or two cache lines, in each of its `steps` steps along the
/// depth.
template <class Body>
HWY_INLINE void for_each_tile(std::int64_t rows, std::int64_t columns, std::int64_t steps,
                              std::int64_t upcoming_bytes, const Body& body) {
  // The tiles get nearly equal heights, since one of very few rows would stall on the latency of
  // its multiply-adds.
  const std::int64_t tiles = (rows + kTileHeight - 1) / kTileHeight;
  const std::int64_t height = rows / tiles;
  const std::int64_t taller = rows % tiles;
  const std::int64_t pace = std::min<std::int64_t>(
      (upcoming_bytes + (tiles * steps) - 1) / (tiles * steps), columns > 2 * kLanes ? 128 : 64);
  for (std::int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const std::int64_t count = height + (tile < taller ? 1 : 0);
    body(row, count, tile * pace * steps, pace);
    row += count;
  }
}

/// Runs the microkernel. `Step::apply(left, right, sum)` is the multiply-add of the element type.
template <class Step>
void multiply_panel(const GemmTile& p) {
  static constexpr auto kTiles =
      tile_functions<Step>(std::make_integer_sequence<int, kTileHeight * kMostVectors>());
  const auto* const by_height = &kTiles[(p.columns - 1) / kLanes * kTileHeight];
  for_each_tile(
      p.rows, p.columns, p.segments * p.depth, p.upcoming_size * std::int64_t{sizeof(float)},
      [&](std::int64_t row, std::int64_t rows, std::int64_t ahead, std::int64_t pace) {
        by_height[rows - 1](p, row, reinterpret_cast<const char*>(p.upcoming) + ahead, pace);
      });
}

}  // namespace opweave::kernels::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
