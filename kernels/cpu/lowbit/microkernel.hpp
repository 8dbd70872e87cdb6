#pragma once

#include "kernels/cpu/lowbit/panels.hpp"

namespace opweave::kernels {

/// A register tile's operands: some rows of activations, and one panel of weights.
struct LowBitTile {
  /// As LowBitMicrokernel::pack wrote them.
  const std::byte* activations;
  LowBitPanels panel;
  /// What to prefetch, and how many bytes of it for each line of the panel.
  const std::byte* upcoming;
  std::int64_t pace;
  /// The tile's result, whose rows are `stride` floats apart.
  float* sums;
  std::int64_t stride;
};

/// The routines for one format of weights and one type of activations on this processor.
struct LowBitMicrokernel {
  /// The most rows in a tile.
  int height;
  /// The bytes that a row of activations takes once it is packed.
  std::int64_t packed_row_bytes;
  /// Packs a row of floats as number `row` of a tile of `rows` rows.
  void (*pack)(const LowBitFormat& format, const float* x, int row, int rows, std::byte* tile);
  /// For each number of rows, from 1 on.
  void (*const* multiply)(const LowBitFormat& format, const LowBitTile& tile);
};

LowBitMicrokernel lowbit_microkernel(const LowBitFormat& format, bool int8_activations);

/// The rows of weights in a panel, on this processor.
std::int64_t lowbit_panel_width();

}  // namespace opweave::kernels
