// A task is a block of the result. It lists the offsets of its rows and columns, and then takes the
// depth in chunks: it packs both factors' parts, which stay in L2, and multiplies them in register
// tiles of 6 rows by 2 vectors. Bytes are multiplied in 16-bit lanes, since there is no 8-bit
// multiplication. A result of very few rows and columns is computed as plain dot products.

#include "kernels/cpu/gemm/loop_gemm.hpp"

#include <algorithm>
#include <atomic>
#include <span>
#include <type_traits>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/loop_gemm.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Offsets = LoopGemm::Offsets;
using Range = std::span<const Offsets>;

constexpr int kTileRows = 6;
/// A block's side holds whole tiles of every type.
constexpr std::int64_t kSide = 192;
constexpr std::int64_t kChunk = 256;
/// With fewer rows or columns, a packed factor would be used too rarely to repay its packing.
constexpr std::int64_t kFewestForTiles = 3;

/// The offsets of consecutive steps of a nest, from step `first` on.
void list_offsets(const LoopGemm::Nest& nest, std::int64_t first, std::span<Offsets> offsets) {
  const LoopGemm::Loop inner = nest.empty() ? LoopGemm::Loop() : nest[0];
  for (std::int64_t done = 0; done < std::ssize(offsets);) {
    Offsets at;
    std::int64_t rest = first + done;
    const std::int64_t end = std::min(done + inner.size - (rest % inner.size), std::ssize(offsets));
    for (const auto& [size, strides] : nest) {
      const std::int64_t i = rest % size;
      at = {at.left + (i * strides.left), at.right + (i * strides.right),
            at.result + (i * strides.result)};
      rest /= size;
    }
    for (; done < end; ++done) {
      offsets[done] = at;
      at = {at.left + inner.strides.left, at.right + inner.strides.right,
            at.result + inner.strides.result};
    }
  }
}

/// One thread's part of the workspace, and what it does there.
template <class T>
class Worker {
 public:
  void run(const LoopGemm& g, std::int64_t task, const T* left, const T* right, T* result) {
    const auto enter = [&](const LoopGemm::Nest& nest, std::span<Offsets> offsets) {
      const std::int64_t size = LoopGemm::size_of(nest);
      const std::int64_t parts = hwy::DivCeil(size, std::ssize(offsets));
      const std::int64_t first = task % parts * std::ssize(offsets);
      task /= parts;
      offsets = offsets.first(std::min(std::ssize(offsets), size - first));
      list_offsets(nest, first, offsets);
      return Range(offsets);
    };
    Offsets matrix[1];
    Block block{.columns = enter(g.columns, columns_), .rows = enter(g.rows, rows_)};
    enter(g.batch, matrix);
    block.left = left + matrix[0].left;
    block.right = right + matrix[0].right;
    block.result = result + matrix[0].result;
    const std::int64_t depth = LoopGemm::size_of(g.depth);
    const bool is_thin =
        std::min(std::ssize(block.rows), std::ssize(block.columns)) < kFewestForTiles;
    for (std::int64_t done = 0; done < depth; done += kChunk) {
      const auto steps = std::span(depth_).first(std::min(kChunk, depth - done));
      list_offsets(g.depth, done, steps);
      block.depth = steps;
      block.adds = g.accumulates || done > 0;
      is_thin ? multiply_by_dots(block) : multiply_by_tiles(block);
    }
  }

 private:
  using Lane = std::conditional_t<sizeof(T) == 1, std::uint16_t, T>;
  using Tag = hn::CappedTag<Lane, 64 / sizeof(Lane)>;
  static constexpr std::int64_t kLanes = hn::MaxLanes(Tag());
  static constexpr int kWidth = 2 * kLanes;

  struct Block {
    Range columns;
    Range rows;
    Range depth = {};
    const T* left = nullptr;
    const T* right = nullptr;
    T* result = nullptr;
    bool adds = false;
  };

  static void multiply_by_dots(const Block b) {
    for (const Offsets& row : b.rows) {
      for (const Offsets& column : b.columns) {
        const auto term = [&](std::size_t k) {
          return b.left[row.left + b.depth[k].left] * b.right[column.right + b.depth[k].right];
        };
        // Four sums hide the latency of an addition.
        T sums[4] = {};
        std::size_t k = 0;
        for (; k + 4 <= b.depth.size(); k += 4) {
          for (std::size_t i = 0; i < 4; ++i) sums[i] += term(k + i);
        }
        for (; k < b.depth.size(); ++k) sums[0] += term(k);
        T& to = b.result[row.result + column.result];
        to = (b.adds ? to : 0) + ((sums[0] + sums[1]) + (sums[2] + sums[3]));
      }
    }
  }

  /// Packs lines of a factor as [panel][depth][kPanel]. A short panel repeats its last line.
  template <int kPanel, std::int64_t Offsets::* kFactor>
  static void pack(const T* from, Range lines, Range depth, Lane* HWY_RESTRICT to) {
    for (std::size_t first = 0; first < lines.size(); first += kPanel) {
      std::int64_t starts[kPanel];
      bool are_adjacent = true;
      for (int i = 0; i < kPanel; ++i) {
        starts[i] = lines[std::min(first + i, lines.size() - 1)].*kFactor;
        are_adjacent = are_adjacent && starts[i] == starts[0] + i;
      }
      for (const Offsets& step : depth) {
        const T* const at = from + step.*kFactor;
        if (are_adjacent && sizeof(T) == sizeof(Lane)) {
          hwy::CopyBytes<kPanel * sizeof(T)>(at + starts[0], to);
        } else {
          for (int i = 0; i < kPanel; ++i) to[i] = at[starts[i]];
        }
        to += kPanel;
      }
    }
  }

  void multiply_by_tiles(const Block b) {
    pack<kTileRows, &Offsets::left>(b.left, b.rows, b.depth, left_);
    pack<kWidth, &Offsets::right>(b.right, b.columns, b.depth, right_);
    const std::size_t depth = b.depth.size();
    for (std::size_t j = 0; j < b.columns.size(); j += kWidth) {
      const Range columns =
          b.columns.subspan(j, std::min<std::size_t>(kWidth, b.columns.size() - j));
      for (std::size_t i = 0; i < b.rows.size(); i += kTileRows) {
        Lane sums[kTileRows][kWidth];
        multiply_tile(left_ + (i * depth), right_ + (j * depth), depth, sums);
        for (std::size_t row = i; row < std::min(i + kTileRows, b.rows.size()); ++row)
          deliver(sums[row - i], columns, b.adds, b.result + b.rows[row].result);
      }
    }
  }

  HWY_NOINLINE static void multiply_tile(const Lane* left, const Lane* right, std::size_t depth,
                                         Lane (*tile)[kWidth]) {
    const Tag tag;
    hn::Vec<Tag> sums[kTileRows][2];
#pragma GCC unroll 6
    for (auto& row : sums) row[0] = row[1] = hn::Zero(tag);
    for (std::size_t k = 0; k < depth; ++k, left += kTileRows, right += kWidth) {
      const auto low = hn::Load(tag, right);
      const auto high = hn::Load(tag, right + kLanes);
#pragma GCC unroll 6
      for (int i = 0; i < kTileRows; ++i) {
        sums[i][0] = hn::MulAdd(hn::Set(tag, left[i]), low, sums[i][0]);
        sums[i][1] = hn::MulAdd(hn::Set(tag, left[i]), high, sums[i][1]);
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kTileRows; ++i) {
      hn::StoreU(sums[i][0], tag, tile[i]);
      hn::StoreU(sums[i][1], tag, tile[i] + kLanes);
    }
  }

  static void deliver(const Lane* sums, Range columns, bool adds, T* row) {
    for (const Offsets& column : columns)
      row[column.result] = static_cast<T>((adds ? row[column.result] : 0) + *sums++);
  }

  alignas(64) Lane left_[kSide * kChunk];
  alignas(64) Lane right_[kSide * kChunk];
  Offsets rows_[kSide];
  Offsets columns_[kSide];
  Offsets depth_[kChunk];
};

std::int64_t worker_bytes() { return sizeof(Worker<double>); }

template <class T>
void multiply_as(const LoopGemm& g, const void* left, const void* right, void* result,
                 void* workspace) {
  const std::int64_t tasks = hwy::DivCeil(LoopGemm::size_of(g.rows), kSide) *
                             hwy::DivCeil(LoopGemm::size_of(g.columns), kSide) *
                             LoopGemm::size_of(g.batch);
  const auto threads = static_cast<int>(std::min<std::int64_t>(g.threads, tasks));
  for (std::int64_t pass = 0; pass < LoopGemm::size_of(g.passes); ++pass) {
    Offsets at;
    list_offsets(g.passes, pass, {&at, 1});
    std::atomic<std::int64_t> next = 0;
    parallel_for(threads, threads, [&](std::int64_t, std::int64_t, int thread) {
      Worker<T>& worker = static_cast<Worker<T>*>(workspace)[thread];
      for (std::int64_t task = next++; task < tasks; task = next++) {
        worker.run(g, task, static_cast<const T*>(left) + at.left,
                   static_cast<const T*>(right) + at.right, static_cast<T*>(result) + at.result);
      }
    });
  }
}

void multiply_in_loops(const LoopGemm& gemm, const void* left, const void* right, void* result,
                       void* workspace) {
  const auto multiply = gemm.element == Element::f64   ? multiply_as<double>
                        : gemm.element == Element::f32 ? multiply_as<float>
                        : gemm.element == Element::i64 ? multiply_as<std::uint64_t>
                        : gemm.element == Element::i32 ? multiply_as<std::uint32_t>
                                                       : multiply_as<std::uint8_t>;
  multiply(gemm, left, right, result, workspace);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(worker_bytes);
HWY_EXPORT(multiply_in_loops);

std::int64_t LoopGemm::size_of(const Nest& nest) {
  std::int64_t size = 1;
  for (const Loop& loop : nest) size *= loop.size;
  return size;
}

std::int64_t LoopGemm::workspace() const { return threads * HWY_DYNAMIC_DISPATCH(worker_bytes)(); }

void LoopGemm::run(const void* left, const void* right, void* result, void* workspace) const {
  HWY_DYNAMIC_DISPATCH(multiply_in_loops)(*this, left, right, result, workspace);
}

}  // namespace opweave::kernels
#endif
