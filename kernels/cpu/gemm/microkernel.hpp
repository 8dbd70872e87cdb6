#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/epilogue.hpp"

/// The microkernel of every large product. Weights are packed in panels, [depth][panel width].
namespace opweave::kernels {

/// The rows of a register tile.
inline constexpr std::int64_t kTileHeight = 6;

struct PanelShape {
  std::int64_t lanes;
  /// The columns of a register tile: a power of two.
  std::int64_t width;
};
PanelShape panel_shape();

/// Some rows times one panel. The depth comes in segments, such as a convolution's taps, and
/// element `k` of a row's segment `s` is `indirection[s * rows + row][shift + offsets[k]]`.
struct GemmTile {
  const float* const* indirection;
  std::int64_t rows;
  std::int64_t segments;
  std::int64_t shift;
  const std::int32_t* offsets;
  /// Of one segment. At least 1.
  std::int64_t depth;
  const float* panel;
  /// At most the panel's width.
  std::int64_t columns;
  RegisterEpilogue epilogue;
  /// What the thread needs next, as a rule more weights. It is only prefetched.
  const float* upcoming;
  std::int64_t upcoming_size;
};

void multiply(const GemmTile& product);
/// The same for two that differ only in their panels, columns, sinks and prefetches.
void multiply_two(const GemmTile& first, const GemmTile& second);

}  // namespace opweave::kernels
