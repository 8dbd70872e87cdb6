#include "kernels/cpu/gemm/microkernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/microkernel.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/gemm/microkernel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

struct FloatStep {
  HWY_INLINE static Vector apply(Vector left, Vector right, Vector sum) {
    return hn::MulAdd(left, right, sum);
  }
};

void multiply_floats(const GemmTile& tile) { tiles::multiply_panel<FloatStep>(tile); }

/// Multiplies one or two rows by two panels at once. With panels of two vectors, one such tile
/// alone has too few independent accumulators to hide the latency of the multiply-add.
template <int kRows>
HWY_FLATTEN void multiply_twins(const GemmTile& a, const GemmTile& b) {
  constexpr int kVectors = tiles::kMostVectors;
  const auto each = [](const auto& body) { tiles::for_each_in_tile<kRows, kVectors>(body); };
  Vector of_a[kRows][kVectors];
  Vector of_b[kRows][kVectors];
  each([&](int r, int v) { of_a[r][v] = of_b[r][v] = hn::Zero(Floats()); });
  const float* left[kRows];
  for (int r = 0; r < kRows; ++r) left[r] = a.indirection[r] + a.shift;
  for (std::int64_t k = 0; k < a.depth; ++k) {
    each([&](int r, int v) {
      const Vector factor = splat(left[r][a.offsets[k]]);
      const std::int64_t at = (k * tiles::kWidth) + (v * kLanes);
      of_a[r][v] = FloatStep::apply(factor, Whole().load(a.panel + at), of_a[r][v]);
      of_b[r][v] = FloatStep::apply(factor, Whole().load(b.panel + at), of_b[r][v]);
    });
  }
  tiles::store_tile(of_a, a.epilogue, Whole());
  tiles::store_tile(of_b, b.epilogue, Whole());
}

void multiply_both(const GemmTile& a, const GemmTile& b) {
  if constexpr (tiles::kMostVectors == 2) {
    if (a.rows <= 2 && a.segments == 1 && a.columns + b.columns == 2 * tiles::kWidth)
      return a.rows == 1 ? multiply_twins<1>(a, b) : multiply_twins<2>(a, b);
  }
  multiply_floats(a);
  multiply_floats(b);
}

PanelShape shape_of_panel() { return {kLanes, tiles::kWidth}; }

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_both);
HWY_EXPORT(shape_of_panel);

PanelShape panel_shape() { return HWY_DYNAMIC_DISPATCH(shape_of_panel)(); }

void multiply(const GemmTile& tile) { HWY_DYNAMIC_DISPATCH(multiply_floats)(tile); }

void multiply_two(const GemmTile& first, const GemmTile& second) {
  HWY_DYNAMIC_DISPATCH(multiply_both)(first, second);
}

}  // namespace opweave::kernels
#endif
