// An implicit GEMM for matmuls and convolutions, without tensor cores. "Terms" are the reduction
// dimension, K. A `Sum` is a float, or for integers an unsigned type that is at least as wide. Only
// as many of its bits are stored as the factors have, so those need no sign extension.
//
// A block computes a 64 x 64 tile of the result, 4 x 4 to a thread, from panels of 16 terms in
// shared memory. Offsets take divisions, so the block computes them once for each row, column and
// term, and an element's offset is the sum of two of those. A GEMM too thin for tiles has a thread
// for each result instead. If there are too few results to fill the device, the terms are split
// (split-K), and a second launch adds the partial sums in order.

#include "kernels/cuda/gemm/contraction.hpp"
#include "kernels/cuda/simd/elements.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

using Offsets = Contraction::Loops::Offsets;
using Slot = Contraction::Slot;

constexpr int kTile = 64;
constexpr int kMicroTile = 4;
constexpr int kMicroTiles = kTile / kMicroTile;
constexpr int kDepth = 16;
static_assert(kMicroTiles * kMicroTiles == kBlockSize);

/// The fewest terms that are worth a block or a thread of their own.
constexpr std::int64_t kLeastTermsOfTile = 256;
constexpr std::int64_t kLeastTermsOfThread = 64;
/// Bounded because a single thread adds all the partial sums of a result.
constexpr std::int64_t kMostSplits = 512;
constexpr std::int64_t kBlocksPerMultiprocessor = 4;

struct ContractionJob {
  Contraction c;
  ContractionData data;
};

template <class Sum>
struct alignas(16) Quad {
  Sum values[kMicroTile];
};

/// One factor's kDepth x kTile elements in shared memory. Each row is padded by one Quad, which
/// spreads the terms of a line over the banks.
template <class Sum>
using Panel = Quad<Sum>[kDepth][kMicroTiles + 1];

__device__ Offsets operator+(Offsets a, const Offsets& b) {
#pragma unroll
  for (std::size_t i = 0; i < sizeof a.of / sizeof a.of[0]; ++i) a.of[i] += b.of[i];
  return a;
}

template <class Sum, Slot kFactor>
__device__ Sum read(const ContractionJob& job, const Offsets& line, const Offsets& term) {
  if constexpr (kFactor == Slot::left) {
#pragma unroll
    for (int axis = 0; axis < Contraction::kMostWindowAxes; ++axis) {
      if (axis >= job.c.window_axes) break;
      const std::int64_t position = line[Slot::position + axis] + term[Slot::position + axis];
      if (position < 0 || position >= job.c.window_sizes[axis]) return 0;
    }
  }
  const void* const data = kFactor == Slot::left ? job.data.left : job.data.right;
  const std::int64_t i = line[kFactor] + term[kFactor];
  if constexpr (std::is_floating_point_v<Sum>) {
    return load_float(data, job.c.factor_element, i);
  } else {
    const std::int64_t size = size_of(job.c.factor_element);
    return static_cast<Sum>(load_bits(static_cast<const std::byte*>(data) + (i * size), size));
  }
}

template <class Sum>
__device__ void write(const ContractionJob& job, const Offsets& at, Sum sum) {
  if constexpr (std::is_floating_point_v<Sum>) {
    if (job.data.bias != nullptr)
      sum += load_float(job.data.bias, job.c.bias_element, at[Slot::bias]);
    store_float(job.data.result, job.c.result_element, at[Slot::result], sum, job.c.accumulate);
  } else {
    const std::int64_t size = size_of(job.c.result_element);
    void* const place = static_cast<std::byte*>(job.data.result) + (at[Slot::result] * size);
    store_bits(place, size, job.c.accumulate ? load_bits(place, size) + sum : sum);
  }
}

template <class Sum>
__device__ Sum* partial_sums(const ContractionJob& job) {
  return static_cast<Sum*>(job.data.workspace);
}

/// Loads a panel. Adjacent threads read along the factor's smaller stride, so that loads coalesce.
template <class Sum, Slot kFactor>
__device__ void fill_panel(const ContractionJob& job, Panel<Sum>& panel, const Offsets* lines,
                           std::int64_t line_count, const Offsets* terms, std::int64_t term_count) {
  const bool along_terms = kFactor == Slot::left ? job.c.left_along_terms : job.c.right_along_terms;
#pragma unroll
  for (int pass = 0; pass < kTile * kDepth / kBlockSize; ++pass) {
    const unsigned i = (pass * kBlockSize) + threadIdx.x;
    const unsigned line = along_terms ? i / kDepth : i % kTile;
    const unsigned term = along_terms ? i % kDepth : i / kTile;
    panel[term][line / kMicroTile].values[line % kMicroTile] =
        line < line_count && term < term_count ? read<Sum, kFactor>(job, lines[line], terms[term])
                                               : 0;
  }
}

template <class Sum>
__device__ void add_products(Quad<Sum> (&sums)[kMicroTile], const Panel<Sum>& left, int row,
                             const Panel<Sum>& right, int column) {
#pragma unroll
  for (int term = 0; term < kDepth; ++term) {
    const Quad<Sum> a = left[term][row / kMicroTile];
    const Quad<Sum> b = right[term][column / kMicroTile];
#pragma unroll
    for (int i = 0; i < kMicroTile; ++i) {
#pragma unroll
      for (int j = 0; j < kMicroTile; ++j) sums[i].values[j] += a.values[i] * b.values[j];
    }
  }
}

/// Gives `index` modulo `size`, and leaves the quotient.
__device__ std::int64_t take(std::int64_t& index, std::int64_t size) {
  const std::int64_t part = index % size;
  index /= size;
  return part;
}

template <class Sum>
__global__ void __launch_bounds__(kBlockSize, 2)
    sum_tiles(const __grid_constant__ ContractionJob job) {
  __shared__ Offsets rows[kTile];
  __shared__ Offsets columns[kTile];
  __shared__ Offsets terms[kBlockSize];
  __shared__ Panel<Sum> left;
  __shared__ Panel<Sum> right;

  const Contraction& c = job.c;
  const int thread = static_cast<int>(threadIdx.x);
  std::int64_t split = block_index();
  const std::int64_t first_column = take(split, ceil_div(c.columns.count, kTile)) * kTile;
  const std::int64_t first_row = take(split, ceil_div(c.rows.count, kTile)) * kTile;
  const std::int64_t matrix = take(split, c.batch.count);
  const std::int64_t row_count = c.rows.count - first_row;
  const std::int64_t column_count = c.columns.count - first_column;
  if (thread < kTile) {
    const Offsets corner = c.origin + c.batch.offsets(matrix);
    if (thread < row_count) rows[thread] = corner + c.rows.offsets(first_row + thread);
    if (thread < column_count) {
      columns[thread] = c.columns.offsets(first_column + thread);
      columns[thread].of[Slot::right] += corner[Slot::right];
    }
  }
  __syncthreads();

  const int row = kMicroTile * (c.result_along_rows ? thread % kMicroTiles : thread / kMicroTiles);
  const int column =
      kMicroTile * (c.result_along_rows ? thread / kMicroTiles : thread % kMicroTiles);
  const std::int64_t share = ceil_div(c.terms.count, c.splits * kDepth) * kDepth;
  const std::int64_t first_term = split * share;
  const std::int64_t term_count =
      c.terms.count - first_term < share ? c.terms.count - first_term : share;
  Quad<Sum> sums[kMicroTile] = {};
  for (std::int64_t done = 0; done < term_count; done += kDepth) {
    const int listed = static_cast<int>(done % kBlockSize);
    if (listed == 0) {
      if (done + thread < term_count) terms[thread] = c.terms.offsets(first_term + done + thread);
      __syncthreads();
    }
    fill_panel<Sum, Slot::left>(job, left, rows, row_count, terms + listed, term_count - done);
    fill_panel<Sum, Slot::right>(job, right, columns, column_count, terms + listed,
                                 term_count - done);
    __syncthreads();
    if (row < row_count && column < column_count) add_products<Sum>(sums, left, row, right, column);
    __syncthreads();
  }

  const std::int64_t first_part = (split * c.places()) +
                                  (((matrix * c.rows.count) + first_row) * c.columns.count) +
                                  first_column;
#pragma unroll
  for (int i = 0; i < kMicroTile; ++i) {
#pragma unroll
    for (int j = 0; j < kMicroTile; ++j) {
      if (row + i >= row_count || column + j >= column_count) continue;
      if (c.splits == 1) {
        write(job, rows[row + i] + columns[column + j], sums[i].values[j]);
      } else {
        partial_sums<Sum>(job)[first_part + ((row + i) * c.columns.count) + column + j] =
            sums[i].values[j];
      }
    }
  }
}

/// The untiled kernel: a thread for each result and split. All loops over the result are in
/// `batch`. The splits of a sum take its terms round-robin, so that their loads coalesce if the
/// terms have the smallest stride.
template <class Sum>
__global__ void sum_each(const __grid_constant__ ContractionJob job) {
  const Contraction& c = job.c;
  std::int64_t outer = global_thread();
  if (outer >= c.batch.count * c.splits) return;
  const std::int64_t inner = take(outer, c.left_along_terms ? c.splits : c.batch.count);
  const std::int64_t split = c.left_along_terms ? inner : outer;
  const std::int64_t place = c.left_along_terms ? outer : inner;
  const Offsets at = c.origin + c.batch.offsets(place);
  Sum sum = 0;
  for (std::int64_t i = split; i < c.terms.count; i += c.splits) {
    const Offsets term = c.terms.offsets(i);
    sum += read<Sum, Slot::left>(job, at, term) * read<Sum, Slot::right>(job, at, term);
  }
  if (c.splits == 1) {
    write(job, at, sum);
  } else {
    partial_sums<Sum>(job)[(split * c.batch.count) + place] = sum;
  }
}

template <class Sum>
__global__ void add_parts(const __grid_constant__ ContractionJob job) {
  const Contraction& c = job.c;
  std::int64_t place = global_thread();
  if (place >= c.places()) return;
  Sum sum = 0;
  for (std::int64_t split = 0; split < c.splits; ++split)
    sum += partial_sums<Sum>(job)[(split * c.places()) + place];
  const Offsets column = c.columns.offsets(take(place, c.columns.count));
  const Offsets row = c.rows.offsets(take(place, c.rows.count));
  write(job, c.origin + c.batch.offsets(place) + row + column, sum);
}

std::int64_t count_of(const std::vector<Loop>& loops) {
  std::int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.size;
  return count;
}

/// Whether the innermost of `these` loops takes shorter steps in an operand than that of `those`.
bool is_closer(const Contraction::Loops& these, const Contraction::Loops& those, Slot slot) {
  return these.depth > 0 &&
         (those.depth == 0 || std::abs(these.strides[0][slot]) < std::abs(those.strides[0][slot]));
}

std::int64_t tiles_of(const Contraction& c) {
  return c.batch.count * ceil_div(c.rows.count, kTile) * ceil_div(c.columns.count, kTile);
}

template <class Sum>
void launch_sums(const ContractionJob& job, StreamHandle stream) {
  const Contraction& c = job.c;
  if (c.tiled) {
    launch(sum_tiles<Sum>, tiles_of(c) * c.splits, kBlockSize, stream, job);
  } else {
    launch_each(sum_each<Sum>, c.places() * c.splits, stream, job);
  }
  if (c.splits > 1) launch_each(add_parts<Sum>, c.places(), stream, job);
}

}  // namespace

Contraction::Contraction(LoopGroups loops, int multiprocessors, std::int64_t most_workspace,
                         Element factor)
    : factor_element(factor),
      terms(loops.terms),
      tiled(std::min(count_of(loops.rows), count_of(loops.columns)) >= kMicroTile) {
  if (tiled) {
    rows = Loops(loops.rows);
    columns = Loops(loops.columns);
  } else {
    loops.batch.insert(loops.batch.end(), loops.rows.begin(), loops.rows.end());
    loops.batch.insert(loops.batch.end(), loops.columns.begin(), loops.columns.end());
  }
  batch = Loops(simplify(loops.batch));
  left_along_terms = is_closer(terms, tiled ? rows : batch, left);
  right_along_terms = is_closer(terms, columns, right);
  result_along_rows = is_closer(rows, columns, result);

  const std::int64_t blocks = multiprocessors * kBlocksPerMultiprocessor;
  const std::int64_t to_fill = tiled ? blocks / tiles_of(*this) : blocks * kBlockSize / places();
  const std::int64_t worthwhile = terms.count / (tiled ? kLeastTermsOfTile : kLeastTermsOfThread);
  const std::int64_t affordable = most_workspace / sum_size() / places();
  splits = std::clamp<std::int64_t>(std::min({to_fill, worthwhile, affordable}), 1, kMostSplits);
}

void launch(const Contraction& contraction, const ContractionData& data, StreamHandle stream) {
  const ContractionJob job{contraction, data};
  if (contraction.factor_element <= Element::bf16) return launch_sums<float>(job, stream);
  if (contraction.sum_size() == 8) return launch_sums<std::uint64_t>(job, stream);
  launch_sums<std::uint32_t>(job, stream);
}

}  // namespace opweave::kernels::cuda
