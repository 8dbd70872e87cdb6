#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/lowbit.hpp"

/// How the CPU lays out low-bit weights. A *panel* is `width` adjacent rows of the matrix, which
/// are columns of a matmul's result. Its codes are a sequence of *lines*, each of which has the
/// next 4-byte *word* of every row. So a vector load gives one word in each lane, as an integer dot
/// product wants it. The scales and the zero points of a panel are [groups][width].
namespace opweave::kernels {

inline constexpr std::int64_t kWordBytes = 4;
/// The kernels go along the depth in *chunks* of so many elements, the size of the smallest group.
inline constexpr std::int64_t kLowBitChunk = 16;

struct PanelLayout {
  /// Zeros pad the last panel, and pad each row to whole chunks.
  static PanelLayout packed(std::int64_t rows, std::int64_t row_bytes, std::int64_t width);
  /// A row-major matrix has panels of one row.
  static PanelLayout row_major(std::int64_t rows, std::int64_t row_bytes) {
    return {rows, row_bytes, 1, row_bytes};
  }

  std::int64_t panels() const { return (rows + width - 1) / width; }
  std::int64_t line_bytes() const { return width * kWordBytes; }
  /// The offset of a row's first word.
  std::int64_t start_of(std::int64_t row) const {
    return (row / width * panel_bytes) + (row % width * kWordBytes);
  }

  std::int64_t rows;
  std::int64_t row_bytes;
  std::int64_t width;
  std::int64_t panel_bytes;
};

/// From a row-major matrix to panels, and back.
void pack_panels(const PanelLayout& layout, const std::byte* matrix, std::byte* panels,
                 int threads);
void unpack_panels(const PanelLayout& layout, const std::byte* panels, std::byte* matrix,
                   int threads);

/// Scales or zero points: f32, f16, bf16, or for zero points also u8 or s8.
struct GroupValues {
  GroupValues advanced(std::int64_t count) const {
    return {data == nullptr ? data : data + (count * size_of(element)), element};
  }

  const std::byte* data = nullptr;
  Element element = Element::f32;
};

/// A matrix's arrays in one PanelLayout. Without zero points, their data is null.
struct LowBitPanels {
  const std::byte* codes;
  GroupValues scales;
  GroupValues zero_points;
};

/// The elements of one row.
void dequantize_row(const LowBitFormat& format, const PanelLayout& layout,
                    const LowBitPanels& weights, std::int64_t row, float* to);

}  // namespace opweave::kernels
