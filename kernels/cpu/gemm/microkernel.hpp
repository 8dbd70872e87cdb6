#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/epilogue.hpp"

/// The f32 GEMM microkernel, on which large matmuls and convolutions are built. The weights are
/// packed in panels of columns, each [depth][panel width], where the depth is the GEMM's K.
namespace opweave::kernels {

/// The rows of a register tile.
inline constexpr std::int64_t kTileHeight = 6;

struct PanelShape {
  std::int64_t lanes;
  /// The columns of a register tile: a power of two.
  std::int64_t width;
};
PanelShape panel_shape();

/// The microkernel's arguments: some rows of the left operand times one panel. The depth comes in
/// segments, such as a convolution's taps, and element `k` of a row's segment `s` is
/// `indirection[s * rows + row][shift + offsets[k]]`.
struct GemmTile {
  const float* const* indirection;
  std::int64_t rows;
  std::int64_t segments;
  std::int64_t shift;
  const std::int32_t* offsets;
  /// The depth of one segment, at least 1.
  std::int64_t depth;
  const float* panel;
  /// At most the panel's width.
  std::int64_t columns;
  RegisterEpilogue epilogue;
  /// Memory to prefetch for the thread's next call, usually more weights. Its size is in floats.
  const float* upcoming;
  std::int64_t upcoming_size;
  /// The floats of the panel that lie unused between one segment's and the next one's.
  std::int64_t gap = 0;
};

void multiply(const GemmTile& tile);
/// As `multiply`, for two tiles that differ only in their panels, columns, epilogues and
/// prefetches.
void multiply_two(const GemmTile& first, const GemmTile& second);

}  // namespace opweave::kernels
