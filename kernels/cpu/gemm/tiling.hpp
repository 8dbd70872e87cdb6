#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/conv/window.hpp"

namespace opweave::kernels {

/// About so many of a GEMM's multiplications count as one simple operation in `threads_for`.
inline constexpr std::int64_t kProductsPerOperation = 16;

/// For a >= 0 and b > 0.
inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// How many words of one operand stay in L2 while the other operand streams through it.
std::int64_t resident_words();

/// Cuts a GEMM with packed weights into tasks, each a block of rows times some panels. The depth
/// (K) is counted in words of 4 bytes: a float, two bf16 values or four 8-bit values.
class Tiling {
 public:
  struct Task {
    std::int64_t block;
    std::int64_t first_panel;
    std::int64_t end_panel;
  };

  /// Where the microkernel reads a block's rows. A thread's own copy has all the taps of each row.
  enum class Rows : std::uint8_t {
    in_place,
    /// In a copy that is cheap to make, so that blocks can be small.
    copied,
    /// In a copy that should serve many panels.
    scaled,
  };

  /// Each tap of the window reads `words` words. No size is 0.
  Tiling(const Sliding& window, std::int64_t words, std::int64_t columns, int threads,
         Rows reading = Rows::in_place);

  const Sliding& window() const { return window_; }
  std::int64_t depth() const { return depth_; }
  std::int64_t columns() const { return columns_; }
  std::int64_t width() const { return width_; }
  std::int64_t panels() const { return panels_; }
  /// The number of threads that are worth using.
  int threads() const { return threads_; }

  std::int64_t tasks() const { return blocks_ * (panels_ / panels_in_task_); }
  Task task(std::int64_t number) const;
  /// `block` may be one past the last, which gives the number of rows.
  std::int64_t first_row(std::int64_t block) const;
  std::int64_t most_rows() const;
  std::int64_t columns_in(std::int64_t panel, std::int64_t end) const {
    return std::min(end * width_, columns_) - (panel * width_);
  }
  /// Whether a thread has all the weights in its cache after one task.
  bool keeps_weights() const;

  /// The size of the indirection buffer that `fill_indirection` fills, a multiple of 64 bytes.
  std::int64_t table_bytes() const;
  /// Fills a block's indirection buffer: `indirection[tap * rows + row]` points to where that tap
  /// of that row reads, or to `padding` if that is outside the image.
  template <class T>
  void fill_indirection(std::int64_t block, const T* images, const T* padding,
                        const T** indirection) const;

 private:
  Sliding window_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t width_;
  std::int64_t panels_;
  int threads_;
  /// The number of blocks of rows.
  std::int64_t blocks_;
  std::int64_t panels_in_task_;
};

}  // namespace opweave::kernels
