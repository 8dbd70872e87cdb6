// The loops around the int8 microkernels. Tasks are cut as for f32 (gemm/tiling.cpp). A few rows at
// a time are multiplied into an i32 buffer that stays in L1, and requantized from there.
//
// With zero points a and b, and n terms, the sum of (x - a)(w - b) is
//
//     sum(x w) - a (sum(w) - n b) - b sum(x).
//
// The second term belongs to a column, and comes from sums that were packed with the weights. The
// third is needed only where b is not 0. Padding is a run of bytes that all equal a.

#include "kernels/cpu/int8/gemm.hpp"

#include <cstring>
#include <utility>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/int8/microkernel_avx2.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

/// The size of the buffer of i32 sums, which stays in L1 until they are requantized.
constexpr std::int64_t kSumsAtOnce = 256 * kTileHeight;
/// With this many matrices for each thread, none of them is split.
constexpr std::int64_t kManyMatrices = 4;

std::int64_t words_in(std::int64_t bytes) { return ceil_div(bytes, kBytesInWord); }

}  // namespace

std::int64_t PackedInt8Weights::panels() const { return ceil_div(columns, panel_shape().width); }

std::int64_t PackedInt8Weights::words_bytes() const {
  return segments * words_in(bytes) * panel_shape().width * kBytesInWord;
}

std::int64_t PackedInt8Weights::panel_bytes() const {
  return words_bytes() + (panel_shape().width * kBytesInWord);
}

void PackedInt8Weights::pack(const std::uint8_t* weights, std::int64_t column_stride,
                             std::int64_t depth_stride, bool is_signed, std::int64_t panel,
                             std::int8_t* packed) const {
  const std::int64_t width = panel_shape().width;
  packed += panel * panel_bytes();
  pack_panel({weights + (panel * width * column_stride), column_stride, depth_stride,
              std::min(width, columns - (panel * width)), segments, bytes, is_signed,
              prefers_avx2_microkernel()},
             packed, reinterpret_cast<std::int32_t*>(packed + words_bytes()));
}

/// One thread's part of the workspace.
struct Int8Gemm::Memory {
  /// With a null address, it only computes `size`.
  Memory(const Int8Gemm& gemm, std::byte* address) {
    const auto take = [&]<class T>(T*& place, std::int64_t bytes) {
      place = address != nullptr ? reinterpret_cast<T*>(address + size) : nullptr;
      size += ceil_div(bytes, 64) * 64;
    };
    const Tiling& b = gemm.tiling_;
    const std::int64_t list = b.panels() * b.width() * kBytesInWord;
    take(sums, kSumsAtOnce * kBytesInWord);
    take(indirection, b.table_bytes());
    take(padding, gemm.bytes_);
    take(row_sums, b.most_rows() * kBytesInWord);
    take(lists.offsets, list);
    take(lists.zero_points, list);
    take(lists.scales, list);
    take(lists.biases, list);
    take(filters, gemm.is_depthwise_ ? b.window().taps() * list : 0);
    if (!gemm.centers_) return;
    const std::int64_t words = b.most_rows() * b.depth();
    centered.words = b.depth();
    centered.sums = row_sums;
    take(centered.values, (words * kBytesInWord) + CenteredRows::kSlack);
    take(centered.offsets, b.most_rows() * kBytesInWord);
    take(centered.outliers_before, (b.most_rows() + 1) * kBytesInWord);
    take(centered.outliers, words * std::int64_t{sizeof(Outlier)});
  }

  std::int64_t size = 0;
  std::int32_t* sums;
  const std::uint8_t** indirection;
  std::uint8_t* padding;
  std::int32_t* row_sums;
  /// The quantization parameters of one task's columns.
  IntegerOperands::Lists lists;
  /// For each panel, the weights of a DepthwiseTile.
  std::int32_t* filters;
  CenteredRows centered{};
};

Int8Gemm::Int8Gemm(const Sliding& window, std::int64_t bytes, std::int64_t columns,
                   std::vector<Matrix> matrices, int threads)
    : tiling_(window, words_in(bytes), columns,
              std::ssize(matrices) >= kManyMatrices * threads ? 1 : threads,
              prefers_avx2_microkernel() ? Tiling::Rows::copied : Tiling::Rows::in_place),
      bytes_(bytes),
      matrices_(std::move(matrices)),
      centers_(prefers_avx2_microkernel()),
      threads_(threads_for(std::ssize(matrices_) * std::max(window.rows(), kTileHeight) * columns /
                               kProductsPerOperation * tiling_.depth(),
                           threads)),
      bytes_for_each_thread_(Memory(*this, nullptr).size) {}

Int8Gemm Int8Gemm::depthwise(const Sliding& window, std::int64_t channels, int threads) {
  // For the tiling, a depthwise tap costs about as much as two words of a GEMM's depth.
  Int8Gemm gemm(window, 2 * kBytesInWord, channels, {{}}, threads);
  gemm.bytes_ = channels;
  gemm.is_depthwise_ = true;
  gemm.centers_ = false;
  gemm.bytes_for_each_thread_ = Memory(gemm, nullptr).size;
  return gemm;
}

class Int8Gemm::Worker {
 public:
  Worker(const Int8Gemm& gemm, const IntegerOperands& operands, const Rescale& rescale,
         std::byte* memory)
      : gemm_(gemm),
        tiling_(gemm.tiling_),
        operands_(operands),
        rescale_(rescale),
        memory_(gemm, memory),
        rows_at_once_(kSumsAtOnce / tiling_.width()),
        words_bytes_(tiling_.depth() * tiling_.width() * kBytesInWord),
        panel_bytes_(words_bytes_ + (tiling_.width() * kBytesInWord)) {
    const auto zero_point = static_cast<std::int32_t>(operands_.left_code.zero_point);
    const bool is_signed = operands_.left_code.element == Element::s8;
    left_zero_point_ = zero_point + (is_signed ? kSignOffset : 0);
    std::memset(memory_.padding, zero_point, words_in(gemm_.bytes_) * kBytesInWord);
    left_ = {memory_.indirection,
             0,
             0,
             tiling_.window().taps(),
             gemm_.bytes_,
             is_signed,
             left_zero_point_ == 0 ? memory_.padding : nullptr};
    if (gemm_.centers_) center_ = center_for(left_zero_point_);
    left_zero_point_ -= center_;
  }

  void run(std::int64_t number) {
    const Matrix& matrix = gemm_.matrices_[number / tiling_.tasks()];
    const auto [block, first, end] = tiling_.task(number % tiling_.tasks());
    const bool is_new_matrix = std::exchange(matrix_, &matrix) != &matrix;
    is_warm_ = !is_new_matrix && tiling_.keeps_weights();
    if (is_new_matrix || block != block_) select_block(block);
    if (is_new_matrix || first != first_panel_) select_panels(first, end);
    if (needs_row_sums_ && !std::exchange(has_row_sums_, true)) sum_rows(left_, memory_.row_sums);
    for (std::int64_t panel = first; panel < end; ++panel) multiply_by(panel);
  }

 private:
  const std::int8_t* panel_at(std::int64_t panel) const {
    return static_cast<const std::int8_t*>(operands_.weights) + matrix_->weights +
           (panel * panel_bytes_);
  }

  void select_block(std::int64_t block) {
    block_ = block;
    row_ = tiling_.first_row(block);
    left_.pitch = left_.rows = tiling_.first_row(block + 1) - row_;
    tiling_.fill_indirection(block, operands_.left + matrix_->left, memory_.padding,
                             memory_.indirection);
    if (gemm_.centers_) center_rows(left_, center_, memory_.centered);
    has_row_sums_ = gemm_.centers_;
  }

  void select_panels(std::int64_t first, std::int64_t end) {
    first_panel_ = first;
    const std::int64_t width = tiling_.width();
    needs_row_sums_ = operands_.fill_column_params(matrix_->column + (first * width),
                                                   tiling_.columns_in(first, end), memory_.lists) &&
                      !gemm_.is_depthwise_;
    for (std::int64_t panel = first, at = 0; panel < end; ++panel, at += width) {
      const std::int64_t columns = tiling_.columns_in(panel, panel + 1);
      if (gemm_.is_depthwise_) {
        take_filters(panel, at, columns);
        continue;
      }
      const auto* const sums =
          reinterpret_cast<const std::int32_t*>(panel_at(panel) + words_bytes_);
      const auto terms = static_cast<std::int32_t>(left_.segments * left_.bytes);
      for (std::int64_t c = 0; c < columns; ++c)
        memory_.lists.offsets[at + c] -=
            left_zero_point_ * (sums[c] - (terms * memory_.lists.zero_points[at + c]));
    }
  }

  void take_filters(std::int64_t panel, std::int64_t at, std::int64_t columns) {
    const auto* weights =
        static_cast<const std::uint8_t*>(operands_.weights) + (panel * tiling_.width());
    std::int32_t* filters = memory_.filters + (at * left_.segments);
    for (std::int64_t tap = 0; tap < left_.segments; ++tap) {
      for (std::int64_t c = 0; c < columns; ++c) {
        filters[c] = operands_.as_signed(weights[c]) - memory_.lists.zero_points[at + c];
        memory_.lists.offsets[at + c] -= left_zero_point_ * filters[c];
      }
      weights += tiling_.columns();
      filters += tiling_.width();
    }
  }

  void multiply_by(std::int64_t panel) {
    const std::int64_t at = (panel - first_panel_) * tiling_.width();
    const std::int64_t columns = tiling_.columns_in(panel, panel + 1);
    const std::int64_t parts = ceil_div(left_.rows, rows_at_once_);
    const std::int64_t prefetch_bytes = is_warm_ ? 0 : ceil_div(panel_bytes_, parts);
    const std::int8_t* const next =
        panel_at(panel + 1 < tiling_.panels() && !gemm_.is_depthwise_ ? panel + 1 : 0);
    // Each part has whole register tiles. If the last would get less than one, it takes a tile's
    // rows from the part before.
    const std::int64_t last_rows = left_.rows - ((parts - 1) * rows_at_once_);
    const std::int64_t shortfall = last_rows < kTileHeight ? kTileHeight : 0;
    for (std::int64_t part = 0, row = 0; part < parts; ++part) {
      ByteRows left = left_;
      left.indirection += row;
      left.rows = part + 1 == parts ? left_.rows - row
                                    : rows_at_once_ - (part + 2 == parts ? shortfall : 0);
      const OutputChunk chunk{matrix_->row + row_ + row, left.rows,
                              matrix_->column + (panel * tiling_.width()), columns};
      fetch_ahead(rescale_, chunk);
      const std::int8_t* const upcoming = next + (part * prefetch_bytes);
      if (gemm_.is_depthwise_) {
        multiply_channels(
            {left, chunk.column, columns, memory_.filters + (at * left.segments), memory_.sums});
      } else if (gemm_.centers_) {
        multiply_avx2({memory_.centered, row, left.rows,
                       reinterpret_cast<const std::uint8_t*>(panel_at(panel)), columns,
                       memory_.sums, upcoming, prefetch_bytes});
      } else {
        multiply_int8({left, panel_at(panel), columns, memory_.sums, upcoming, prefetch_bytes});
      }
      if (needs_row_sums_) subtract_row_sums(row, left.rows, at, columns);
      rescale_sums(memory_.sums, memory_.lists.terms(at), rescale_, chunk);
      row += left.rows;
    }
  }

  void subtract_row_sums(std::int64_t row, std::int64_t rows, std::int64_t at,
                         std::int64_t columns) const {
    for (std::int64_t r = 0; r < rows; ++r) {
      std::int32_t* const sums = memory_.sums + (r * tiling_.width());
      const std::int32_t row_sum = memory_.row_sums[row + r];
      for (std::int64_t c = 0; c < columns; ++c)
        sums[c] -= memory_.lists.zero_points[at + c] * row_sum;
    }
  }

  const Int8Gemm& gemm_;
  const Tiling& tiling_;
  const IntegerOperands operands_;
  const Rescale& rescale_;
  const Memory memory_;
  std::int64_t rows_at_once_;
  std::int64_t words_bytes_;
  std::int64_t panel_bytes_;
  /// The left operand's zero point as u8, minus `center_`.
  std::int32_t left_zero_point_;
  std::int32_t center_ = 0;
  ByteRows left_;
  const Matrix* matrix_ = nullptr;
  std::int64_t block_ = -1;
  std::int64_t row_ = 0;
  std::int64_t first_panel_ = -1;
  bool needs_row_sums_ = false;
  bool has_row_sums_ = false;
  /// All the weights are in this thread's cache.
  bool is_warm_ = false;
};

void Int8Gemm::run(const IntegerOperands& operands, const Rescale& rescale, void* workspace) const {
  share_tasks(std::ssize(matrices_) * tiling_.tasks(), threads_, [&](Tasks& tasks, int thread) {
    Worker worker(*this, operands, rescale,
                  static_cast<std::byte*>(workspace) + (thread * bytes_for_each_thread_));
    while (const auto task = tasks.next(thread)) worker.run(*task);
  });
}

}  // namespace opweave::kernels
