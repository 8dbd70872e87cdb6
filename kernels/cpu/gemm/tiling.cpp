// Weights that fit in L2 stay there, and a task takes a few rows through all of them, so that the
// left operand and the result stream. Larger weights are what streams: a task takes one panel
// through a block of rows that stays in L2. Threads split the rows wherever there are enough, so
// each finds its part of the last layer's result in its own cache.

#include "kernels/cpu/gemm/tiling.hpp"

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/simd/isa.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

/// How many words the rows of a task take where the weights stay in L2. So few stay in L1.
constexpr std::int64_t kNear = 6 << 10;
/// Fewer rows than this would use weights faster than memory brings them.
constexpr std::int64_t kLeastRows = 96;
/// The limit on a block's indirection buffer, which has a pointer for each row and tap.
constexpr std::int64_t kMostPointers = 16 << 10;

}  // namespace

std::int64_t resident_words() { return l2_floats() * 3 / 8; }

Tiling::Tiling(const Sliding& window, std::int64_t words, std::int64_t columns, int threads,
               Rows reading)
    : window_(window),
      depth_(window.taps() * words),
      columns_(columns),
      width_(panel_shape().width),
      panels_(ceil_div(columns, width_)) {
  const std::int64_t rows = window.rows();
  // With few rows, the time is that of reading each weight from memory.
  threads_ = threads_for(
      std::max(rows, kProductsPerOperation) * columns / kProductsPerOperation * depth_, threads);
  const bool streams_rows =
      depth_ * columns <= resident_words() && rows >= 4 * kTileHeight * threads_;
  if (streams_rows) {
    const std::int64_t tiles = std::clamp<std::int64_t>(kNear / (kTileHeight * depth_), 2, 16);
    blocks_ = ceil_div(rows, tiles * kTileHeight);
    panels_in_task_ = panels_;
  } else if (reading == Rows::copied) {
    blocks_ = ceil_div(rows, std::max(resident_words() / 2 / depth_, 2 * kTileHeight));
    panels_in_task_ = 1;
  } else {
    const std::int64_t read = reading == Rows::scaled
                                  ? depth_
                                  : words * std::min(window.down.step, window.down.taps) *
                                        std::min(window.across.step, window.across.taps);
    blocks_ = std::max<std::int64_t>(
        std::min(ceil_div(rows * read, resident_words()), rows / kLeastRows), 1);
    panels_in_task_ = 1;
  }
  const std::int64_t most_tiles =
      std::max<std::int64_t>(kMostPointers / (kTileHeight * window.taps()), 1);
  blocks_ = std::max(blocks_, ceil_div(rows, most_tiles * kTileHeight));
  // If the threads split the panels, the busiest one would have this many columns.
  const std::int64_t longest = std::min(ceil_div(panels_, threads_) * width_, columns);
  const bool is_uneven = 10 * longest * threads_ > 11 * columns;
  // Threads that split the panels would each scale all the rows.
  const std::int64_t least = reading == Rows::scaled ? kLeastRows / 2 : kLeastRows;
  const bool splits_rows = streams_rows || rows >= least * threads_ || panels_ < threads_ ||
                           (is_uneven && rows >= 3 * kTileHeight * threads_);
  if (splits_rows)
    blocks_ = std::min(ceil_div(blocks_, threads_) * threads_, ceil_div(rows, kTileHeight));
}

Tiling::Task Tiling::task(std::int64_t number) const {
  const std::int64_t groups = panels_ / panels_in_task_;
  const std::int64_t first = number % groups * panels_in_task_;
  return {number / groups, first, first + panels_in_task_};
}

std::int64_t Tiling::first_row(std::int64_t block) const {
  const std::int64_t all = window_.rows();
  return std::min(ceil_div(all, kTileHeight) * block / blocks_ * kTileHeight, all);
}

std::int64_t Tiling::most_rows() const {
  return ceil_div(ceil_div(window_.rows(), kTileHeight), blocks_) * kTileHeight;
}

bool Tiling::keeps_weights() const {
  return panels_in_task_ == panels_ && depth_ * columns_ <= resident_words();
}

std::int64_t Tiling::table_bytes() const {
  return ceil_div(most_rows() * window_.taps() * std::int64_t{sizeof(void*)}, 64) * 64;
}

template <class T>
void Tiling::fill_indirection(std::int64_t block, const T* images, const T* padding,
                              const T** indirection) const {
  const auto [count, image_stride, down, across] = window_;
  const std::int64_t first = first_row(block);
  const std::int64_t rows = first_row(block + 1) - first;
  std::int64_t line = first / across.output;
  for (std::int64_t x = first % across.output, done = 0; done < rows; x = 0, ++line) {
    const std::int64_t length = std::min(across.output - x, rows - done);
    const T** start = indirection + done;
    for (std::int64_t i = 0; i < down.taps; ++i) {
      const std::int64_t y = down.source(line % down.output, i);
      const std::int64_t offset = (line / down.output * image_stride) + (y * down.stride);
      for (std::int64_t j = 0; j < across.taps; ++j, start += rows) {
        const auto is_outside = [&](std::int64_t k) {
          return !down.holds(y) || !across.holds(across.source(x + k, j));
        };
        std::int64_t begin = 0;
        std::int64_t end = length;
        while (begin < end && is_outside(begin)) start[begin++] = padding;
        while (begin < end && is_outside(end - 1)) start[--end] = padding;
        for (std::int64_t k = begin; k < end; ++k)
          start[k] = images + (offset + (across.source(x + k, j) * across.stride));
      }
    }
    done += length;
  }
}

template void Tiling::fill_indirection(std::int64_t, const float*, const float*,
                                       const float**) const;
template void Tiling::fill_indirection(std::int64_t, const std::uint8_t*, const std::uint8_t*,
                                       const std::uint8_t**) const;

}  // namespace opweave::kernels
