#include "kernels/cpu/lowbit/panels.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd/rows.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

/// Calls `begin(panel)` for each panel, and then `copy(offset in the matrix, offset in the panels,
/// bytes)` for each of its words.
template <class Begin, class Copy>
void for_each_word(const PanelLayout& layout, int threads, const Begin& begin, const Copy& copy) {
  const auto visit = [&](std::int64_t first, std::int64_t last, int /*thread*/) {
    const PanelLayout l = layout;
    for (std::int64_t panel = first; panel < last; ++panel) {
      begin(panel);
      const std::int64_t rows = std::min(l.width, l.rows - (panel * l.width));
      for (std::int64_t r = 0; r < rows; ++r) {
        const std::int64_t start = ((panel * l.width) + r) * l.row_bytes;
        std::int64_t packed = (panel * l.panel_bytes) + (r * kWordBytes);
        std::int64_t i = 0;
        for (; i + kWordBytes <= l.row_bytes; i += kWordBytes, packed += l.line_bytes())
          copy(start + i, packed, kWordBytes);
        if (i < l.row_bytes) copy(start + i, packed, l.row_bytes - i);
      }
    }
  };
  parallel_for(layout.panels(), threads_for(layout.rows * layout.row_bytes, threads), visit);
}

}  // namespace

PanelLayout PanelLayout::packed(std::int64_t rows, std::int64_t row_bytes, std::int64_t width) {
  const std::int64_t padded = (row_bytes + kLowBitChunk - 1) / kLowBitChunk * kLowBitChunk;
  return {rows, row_bytes, width, padded * width};
}

void pack_panels(const PanelLayout& layout, const std::byte* matrix, std::byte* panels,
                 int threads) {
  for_each_word(
      layout, threads,
      [&](std::int64_t panel) {
        std::memset(panels + (panel * layout.panel_bytes), 0, layout.panel_bytes);
      },
      [=](std::int64_t plain, std::int64_t packed, std::size_t bytes) {
        std::memcpy(panels + packed, matrix + plain, bytes);
      });
}

void unpack_panels(const PanelLayout& layout, const std::byte* panels, std::byte* matrix,
                   int threads) {
  for_each_word(
      layout, threads, [](std::int64_t /*panel*/) {},
      [=](std::int64_t plain, std::int64_t packed, std::size_t bytes) {
        std::memcpy(matrix + plain, panels + packed, bytes);
      });
}

void dequantize_row(const LowBitFormat& format, const PanelLayout& layout,
                    const LowBitPanels& weights, std::int64_t row, float* to) {
  const auto* const codes =
      reinterpret_cast<const std::uint8_t*>(weights.codes) + layout.start_of(row);
  const LoadRow load_scale = row_loader(weights.scales.element, Domain::f32);
  const LoadRow load_zero_point = row_loader(weights.zero_points.element, Domain::f32);
  std::int64_t place = (row / layout.width * layout.width * format.groups) + (row % layout.width);
  for (std::int64_t k = 0; k < format.depth; place += layout.width) {
    float scale = 0;
    load_scale(weights.scales.advanced(place).data, 0, 1, &scale);
    float zero_point = format.default_zero_point();
    if (weights.zero_points.data != nullptr)
      load_zero_point(weights.zero_points.advanced(place).data, 0, 1, &zero_point);
    for (const std::int64_t end = format.end_of_group_at(k); k < end; ++k) {
      const std::int64_t i = format.byte_of(k);
      const std::uint8_t byte = codes[(i / kWordBytes * layout.line_bytes()) + (i % kWordBytes)];
      to[k] = (static_cast<float>(format.code_in(byte, k)) - zero_point) * scale;
    }
  }
}

}  // namespace opweave::kernels
