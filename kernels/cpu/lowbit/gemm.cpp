// All activations are packed first. A task then computes a block of the result: it takes one panel
// at a time past all the block's rows, which stay in L2, and applies the bias and the epilogue
// while the sums are in cache. Tasks are numbered along the columns first, so that with few rows
// each thread reads its share of the weights as one sequential stream.

#include "kernels/cpu/lowbit/gemm.hpp"

#include <algorithm>

#include "kernels/cpu/simd/isa.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

/// A block's packed activations take at most half of a small L2.
constexpr std::int64_t kMostBlockBytes = 256 << 10;
constexpr std::int64_t kMostBlockRows = 96;
/// Wider blocks would save the epilogue little more of its cost for each row.
constexpr std::int64_t kMostBlockColumns = 128;
/// So many tasks for each thread let the threads finish close together.
constexpr std::int64_t kTasksPerThread = 16;
/// How far a single tile, which is bound by memory, reads ahead.
constexpr std::int64_t kStreamingDistance = 4096;

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace

LowBitGemm::LowBitGemm(const LowBitFormat& format, bool int8_activations, std::int64_t rows,
                       const Matrix& x, const Matrix& result, int threads)
    : format_(format),
      layout_(PanelLayout::packed(format.rows, format.row_bytes, lowbit_panel_width())),
      microkernel_(lowbit_microkernel(format, int8_activations)),
      rows_(rows),
      x_(x),
      result_(result) {
  // One simple operation costs about as much as four bytes of weights for a tile.
  const std::int64_t tiles = ceil_div(rows, microkernel_.height);
  threads_ = threads_for(std::min(tiles, kElementsPerThread) * (format.rows * format.row_bytes / 4),
                         threads);
  const std::int64_t most_rows = std::clamp<std::int64_t>(
      kMostBlockBytes / (microkernel_.packed_row_bytes + 1), 1, kMostBlockRows);
  block_rows_ = round_up(ceil_div(rows, ceil_div(rows, most_rows)), microkernel_.height);
  const std::int64_t panels = layout_.panels() * ceil_div(rows, block_rows_);
  block_columns_ = layout_.width * std::clamp<std::int64_t>(panels / (kTasksPerThread * threads_),
                                                            1, kMostBlockColumns / layout_.width);
  packed_bytes_ = round_up(rows * microkernel_.packed_row_bytes, kCacheLine);
  const std::int64_t floats =
      std::max(block_rows_ * block_columns_, x.elements.is_direct() ? 0 : format.depth);
  buffer_bytes_ = round_up(floats * std::int64_t{sizeof(float)}, kCacheLine);
}

void LowBitGemm::pack(const std::byte* x, std::int64_t row, std::byte* packed,
                      float* buffer) const {
  const auto rows = static_cast<int>(std::min<std::int64_t>(microkernel_.height, rows_ - row));
  for (int r = 0; r < rows; ++r) {
    const float* const values =
        x_.elements.read(x + ((row + r) * x_.row_stride), format_.depth, buffer);
    microkernel_.pack(format_, values, r, rows, packed + (row * microkernel_.packed_row_bytes));
  }
}

void LowBitGemm::compute(const Operands& operands, const std::byte* packed, std::int64_t row,
                         std::int64_t column, float* buffer) const {
  const std::int64_t rows = std::min(block_rows_, rows_ - row);
  const std::int64_t columns = std::min(block_columns_, format_.rows - column);
  const std::int64_t height = microkernel_.height;
  const std::int64_t tiles = ceil_div(rows, height);
  // Several tiles share the prefetch of the next panel.
  const std::int64_t pace = ceil_div(layout_.line_bytes(), tiles);
  const std::int64_t lines = layout_.panel_bytes / layout_.line_bytes();
  for (std::int64_t c = 0; c < columns; c += layout_.width) {
    const std::int64_t place = (column + c) * format_.groups;
    LowBitTile tile{.activations = nullptr,
                    .panel = {operands.weights.codes + layout_.start_of(column + c),
                              operands.weights.scales.advanced(place),
                              operands.weights.zero_points.advanced(place)},
                    .upcoming = nullptr,
                    .pace = pace,
                    .sums = nullptr,
                    .stride = block_columns_};
    tile.upcoming = tile.panel.codes + (tiles == 1 ? kStreamingDistance : layout_.panel_bytes);
    for (std::int64_t r = 0; r < rows; r += height, tile.upcoming += pace * lines) {
      tile.activations = packed + ((row + r) * microkernel_.packed_row_bytes);
      tile.sums = buffer + (r * block_columns_) + c;
      microkernel_.multiply[std::min(height, rows - r) - 1](format_, tile);
    }
  }
  for (std::int64_t r = 0; operands.bias != nullptr && r < rows; ++r) {
    float* const sums = buffer + (r * block_columns_);
    for (std::int64_t c = 0; c < columns; ++c) sums[c] += operands.bias[column + c];
  }
  operands.epilogue.apply(buffer, block_columns_, row, rows, column, columns);
  std::byte* const corner = operands.result + (column * result_.elements.stride());
  for (std::int64_t r = 0; r < rows; ++r) {
    result_.elements.store(buffer + (r * block_columns_), columns,
                           corner + ((row + r) * result_.row_stride));
  }
}

void LowBitGemm::run(const Operands& operands, void* workspace) const {
  auto* const packed = static_cast<std::byte*>(workspace);
  const auto buffer_of = [&](int thread) {
    return reinterpret_cast<float*>(packed + packed_bytes_ + (thread * buffer_bytes_));
  };
  const std::int64_t tiles = format_.depth > 0 ? ceil_div(rows_, microkernel_.height) : 0;
  parallel_for(tiles, threads_for(rows_ * format_.depth, threads_),
               [&](std::int64_t begin, std::int64_t end, int thread) {
                 for (std::int64_t i = begin; i < end; ++i)
                   pack(operands.x, i * microkernel_.height, packed, buffer_of(thread));
               });
  const std::int64_t across = ceil_div(format_.rows, block_columns_);
  share_tasks(ceil_div(rows_, block_rows_) * across, threads_, [&](Tasks& tasks, int thread) {
    while (const auto task = tasks.next(thread)) {
      compute(operands, packed, *task / across * block_rows_, *task % across * block_columns_,
              buffer_of(thread));
    }
  });
}

}  // namespace opweave::kernels
