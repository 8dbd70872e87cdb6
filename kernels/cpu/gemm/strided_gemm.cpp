// Each matrix of the result is cut into blocks, and one thread computes a block, in passes along
// the depth that accumulate in the result. The passes do not depend on the threads, so no sum does.
// There are four methods:
//
// - "packed": a pass packs its part of the right factor into panels that fill half of L2, and takes
//   the block's rows through them. Rows that are contiguous are read in place, and others are
//   packed a strip at a time.
// - "in place": for so few rows that packing would not pay, if the right factor's columns are
//   adjacent. The same register tiles read it where it lies.
// - "sweeps": for one long row of results from such a factor. Scaled rows of the factor are added
//   to the result, which stays in L1, so memory is read in long runs.
// - "dots": for few rows or few columns, if both factors are contiguous along the depth, as in a
//   linear layer. Dot products need no transposition, but each ends in a sum across a vector.
//   For a tall left factor, a few columns that are not contiguous are worth copying.

#include "kernels/cpu/gemm/strided_gemm.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/gemm/strided_microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/simd/isa.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

using Loop = StridedGemm::Loop;
using Strides = StridedGemm::Strides;

/// The floats of the right factor that a pass keeps in L2.
std::int64_t resident_floats() { return l2_floats() / 2; }
/// The depth of a pass over packed panels. A tile's rows then take a quarter of L1 or so.
constexpr std::int64_t kPackedDepth = 384;
/// The depth of a pass over a right factor that streams from memory, where each step of the depth
/// is a stream for the hardware prefetcher to follow.
constexpr std::int64_t kStreamedDepth = 16;
/// The floats of the left factor that a pass of dot products reads again for each column.
constexpr std::int64_t kResidentForDots = 32 << 10;
/// The rows that are packed, multiplied and finished together: three cache lines of a transposed
/// left factor.
constexpr std::int64_t kStripRows = 8 * kTileHeight;
/// Blocks this large make packing a small part of the work.
constexpr std::int64_t kMostBlockRows = 1024;
constexpr std::int64_t kMostBlockColumns = 2048;
/// The most rows that read a right factor in place, if it streams from memory and if it is compact.
constexpr std::int64_t kMostRowsStreamed = 2 * kTileHeight;
constexpr std::int64_t kMostRowsInPlace = 64;
/// Dot products beat a transposition up to one row for so many vectors along the depth.
constexpr std::int64_t kVectorsPerDotRow = 2;
constexpr std::int64_t kMostDotRows = 40;
/// A thread is worth waking for this many multiplications, and a task worth queueing for that many.
constexpr std::int64_t kProductsPerThread = 64 << 10;
constexpr std::int64_t kProductsPerTask = 32 << 10;

std::int64_t round_up(std::int64_t a, std::int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

std::int64_t count_of(std::span<const Loop> loops) {
  std::int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.size;
  return count;
}

/// `start`, moved to this iteration of a loop nest.
Strides advanced(Strides start, std::span<const Loop> loops, std::int64_t index) {
  for (auto loop = loops.rbegin(); index != 0; ++loop) {
    const std::int64_t position = index % loop->size;
    index /= loop->size;
    start.left += position * loop->strides.left;
    start.right += position * loop->strides.right;
    start.result += position * loop->strides.result;
    start.addend += position * loop->strides.addend;
  }
  return start;
}

}  // namespace

StridedGemm::StridedGemm(Loops loops, int threads)
    : loops_(std::move(loops)),
      lanes_(panel_shape().lanes),
      width_(panel_shape().width),
      matrices_(count_of(loops_.batch)) {
  choose_method();
  cut_into_blocks(threads);
}

void StridedGemm::choose_method() {
  const auto& [rows, columns, depth, batch, outer_depth] = loops_;
  const std::int64_t resident = resident_floats();
  const std::int64_t dot_rows = std::min(depth.size / (kVectorsPerDotRow * lanes_), kMostDotRows);
  std::int64_t most_depth = kPackedDepth;
  const bool is_narrow = columns.size <= std::min(dot_rows, lanes_);
  const bool is_compact = depth.size * std::abs(depth.strides.right) <= resident;
  if (depth.strides.left == 1 &&
      (depth.strides.right == 1 ? is_narrow || rows.size <= dot_rows
                                : is_narrow && rows.size >= kStripRows)) {
    method_ = Method::dots;
    most_depth = kResidentForDots / std::min(rows.size, kStripRows);
  } else if (columns.strides.right == 1 && rows.size == 1 && columns.size >= 8 * width_) {
    method_ = Method::sweeps;
    most_depth = depth.size;
  } else if (columns.strides.right == 1 &&
             rows.size <= (is_compact ? kMostRowsInPlace : kMostRowsStreamed)) {
    method_ = Method::in_place;
    if (depth.size * columns.size > resident && columns.size > 4 * width_)
      most_depth = kStreamedDepth;
  } else {
    packs_left_ = depth.strides.left != 1 && depth.size > 1 && columns.size > 2 * width_;
  }
  pass_depth_ = ceil_div(depth.size, ceil_div(depth.size, most_depth));
  if (method_ == Method::dots || pass_depth_ < depth.size)
    pass_depth_ = std::min(round_up(pass_depth_, 16), depth.size);
}

void StridedGemm::cut_into_blocks(int threads) {
  const std::int64_t rows = loops_.rows.size;
  const std::int64_t columns = loops_.columns.size;
  // A factor costs about as much to read as a tile's rows or a vector's columns do to multiply.
  const double products = static_cast<double>(std::max(rows, kTileHeight)) *
                          static_cast<double>(std::max(columns, lanes_)) *
                          static_cast<double>(loops_.depth.size) *
                          static_cast<double>(count_of(loops_.outer_depth));
  threads_ = static_cast<int>(std::clamp<double>(
      products * static_cast<double>(matrices_) / kProductsPerThread, 1, threads));

  const std::int64_t tiles = ceil_div(rows, kTileHeight);
  const std::int64_t panels = ceil_div(columns, width_);
  const std::int64_t most_columns =
      method_ == Method::packed ? std::min(resident_floats() / pass_depth_, kMostBlockColumns)
                                : kMostBlockColumns;
  std::int64_t down = ceil_div(rows, kMostBlockRows);
  std::int64_t across = ceil_div(panels, std::max<std::int64_t>(most_columns / width_, 1));
  // The longer side is cut further until the threads can share the blocks evenly. A tie goes to the
  // rows, so that a thread finds its part of the last layer's result in its own cache.
  const auto is_even = [&](std::int64_t blocks) {
    return blocks % threads_ == 0 || blocks >= 8 * std::int64_t{threads_};
  };
  while (!is_even(matrices_ * down * across) && (down < tiles || across < panels))
    ++(across == panels || (down < tiles && rows * across >= columns * down) ? down : across);
  block_rows_ = ceil_div(tiles, down) * kTileHeight;
  block_columns_ = ceil_div(panels, across) * width_;
  blocks_down_ = ceil_div(rows, block_rows_);
  blocks_across_ = ceil_div(columns, block_columns_);
  blocks_in_task_ = static_cast<std::int64_t>(std::max(kProductsPerTask / products, 1.0));
}

std::int64_t StridedGemm::panel_floats() const {
  if (method_ == Method::sweeps) return 0;
  if (method_ == Method::dots)
    return loops_.depth.strides.right == 1 ? 0 : round_up(pass_depth_ * loops_.columns.size, 16);
  return round_up(pass_depth_ * (method_ == Method::packed ? block_columns_ : width_), 16);
}

std::int64_t StridedGemm::floats_for_each_thread() const {
  return panel_floats() + (packs_left_ ? kStripRows * pass_depth_ : 0);
}

std::int64_t StridedGemm::workspace() const {
  return floats_for_each_thread() * threads_ * std::int64_t{sizeof(float)};
}

const char* StridedGemm::method() const {
  static constexpr const char* kNames[] = {"packed", "in place", "sweeps", "dots"};
  return kNames[static_cast<int>(method_)];
}

class StridedGemm::Worker {
 public:
  Worker(const StridedGemm& gemm, const float* left, const float* right,
         const TileEpilogue& epilogue, float* memory)
      : gemm_(gemm),
        loops_(gemm.loops_),
        left_(left),
        right_(right),
        epilogue_(epilogue),
        panels_(memory),
        strip_(memory + gemm.panel_floats()),
        segments_(count_of(loops_.outer_depth)) {}

  void run(std::int64_t block) {
    const std::int64_t row = block % gemm_.blocks_down_ * gemm_.block_rows_;
    block /= gemm_.blocks_down_;
    const std::int64_t column = block % gemm_.blocks_across_ * gemm_.block_columns_;
    const std::int64_t matrix = block / gemm_.blocks_across_;
    const Strides corner = advanced({}, loops_.batch, matrix);

    RegisterEpilogue whole = epilogue_;
    whole.result += corner.result;
    whole.stride = loops_.rows.strides.result;
    if (whole.addend != nullptr) whole.addend += corner.addend;
    whole.addend_stride = loops_.rows.strides.addend;
    whole = whole.at(row, column);

    GemmBlock pass = {};
    pass.rows = std::min(gemm_.block_rows_, loops_.rows.size - row);
    pass.columns = std::min(gemm_.block_columns_, loops_.columns.size - column);
    for (std::int64_t segment = 0; segment < segments_; ++segment) {
      const Strides at = advanced(corner, loops_.outer_depth, segment);
      const auto& [depth, along] = loops_.depth;
      const GemmFactor left{left_ + at.left, loops_.rows.strides.left, along.left};
      const GemmFactor right{right_ + at.right, loops_.columns.strides.right, along.right};
      for (std::int64_t k = 0; k < depth; k += gemm_.pass_depth_) {
        pass.left = left.at(row, k);
        pass.right = right.at(column, k);
        pass.depth = std::min(gemm_.pass_depth_, depth - k);
        const bool is_last = segment + 1 == segments_ && k + pass.depth == depth;
        pass.epilogue = whole.of_pass(segment + k == 0, is_last);
        for (std::int64_t done = 0; done < pass.rows; done += kStripRows) {
          const std::int64_t rows = std::min(kStripRows, pass.rows - done);
          multiply_strip(pass, done, rows);
          if (!is_last) continue;
          epilogue_.steps.apply(whole.result + (done * whole.stride), whole.stride,
                                (matrix * loops_.rows.size) + row + done, rows, column,
                                pass.columns);
        }
      }
    }
  }

 private:
  void multiply_strip(GemmBlock strip, std::int64_t row, std::int64_t rows) {
    strip.left = strip.left.at(row, 0);
    strip.rows = rows;
    strip.epilogue = strip.epilogue.at(row, 0);
    if (gemm_.method_ == Method::sweeps) return multiply_by_sweeps(strip);
    if (gemm_.method_ == Method::dots) {
      if (strip.right.depth_stride != 1) pack_right(strip, pack_lines);
      return multiply_by_dots(strip);
    }
    if (gemm_.method_ == Method::in_place) {
      // A last panel that ends within a vector is packed, since tiles read whole vectors.
      const std::int64_t rest =
          strip.columns % gemm_.lanes_ == 0 ? 0 : strip.columns % gemm_.width_;
      strip.columns -= rest;
      if (strip.columns > 0) multiply_by_tiles(strip);
      if (rest == 0) return;
      strip.right = strip.right.at(strip.columns, 0);
      strip.epilogue = strip.epilogue.at(0, strip.columns);
      strip.columns = rest;
    }
    if (gemm_.packs_left_) {
      strip.left = pack_rows(strip.left, rows, strip.depth, strip_);
      strip.is_left_packed = true;
    }
    pack_right(strip, pack_columns);
    strip.is_right_packed = true;
    multiply_by_tiles(strip);
  }

  void pack_right(GemmBlock& strip, decltype(&pack_columns) pack) {
    if (const Source source{strip.right.data, strip.columns, strip.depth}; source != source_) {
      packed_ = pack(strip.right, strip.columns, strip.depth, panels_);
      source_ = source;
    }
    strip.right = packed_;
  }

  /// A part of the right factor.
  struct Source {
    const float* data = nullptr;
    std::int64_t columns = 0;
    std::int64_t depth = 0;

    bool operator==(const Source&) const = default;
  };

  const StridedGemm& gemm_;
  const Loops& loops_;
  const float* left_;
  const float* right_;
  const TileEpilogue& epilogue_;
  float* panels_;
  float* strip_;
  std::int64_t segments_;
  /// What the panels hold. They serve all the strips of a pass, and later blocks that need the
  /// same.
  Source source_;
  GemmFactor packed_ = {};
};

void StridedGemm::run(const float* left, const float* right, const TileEpilogue& epilogue,
                      void* workspace) const {
  const std::int64_t blocks = matrices_ * blocks_across_ * blocks_down_;
  if (threads_ == 1) {
    Worker worker(*this, left, right, epilogue, static_cast<float*>(workspace));
    for (std::int64_t block = 0; block < blocks; ++block) worker.run(block);
    return;
  }
  share_tasks(ceil_div(blocks, blocks_in_task_), threads_, [&](Tasks& tasks, int thread) {
    Worker worker(*this, left, right, epilogue,
                  static_cast<float*>(workspace) + (thread * floats_for_each_thread()));
    while (const auto task = tasks.next(thread)) {
      const std::int64_t end = std::min((*task + 1) * blocks_in_task_, blocks);
      for (std::int64_t block = *task * blocks_in_task_; block < end; ++block) worker.run(block);
    }
  });
}

}  // namespace opweave::kernels
