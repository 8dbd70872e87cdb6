// The int8 GEMM, on `__dp4a`. A block computes a 64 x 64 tile of i32 sums, 4 x 4 to a thread, from
// panels in shared memory that are 16 words (64 terms) deep. As in gemm/contraction.cu, it computes
// the offsets of each line and term once. The sums then go through shared memory, so that the
// epilogue is one loop with coalesced stores. A GEMM too thin for tiles, such as a depthwise
// convolution, has a thread for each result instead.

#include "kernels/cuda/int8/gemm.cuh"
#include "kernels/cuda/int8/requantize.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kLeft = Int8Gemm::left;
constexpr int kRight = Int8Gemm::right;

constexpr int kTile = 64;
constexpr int kMicroTile = 4;
constexpr int kMicroTiles = kTile / kMicroTile;
constexpr int kWords = 16;
constexpr int kDepth = kWords * kBytesInWord;
static_assert(kMicroTiles * kMicroTiles == kBlockSize && 4 * kTile == kBlockSize &&
              kDepth == kTile);

struct GemmJob {
  Int8Gemm gemm;
  Rescale rescale;
};

struct alignas(16) Int4 {
  int values[kMicroTile];
};

/// One factor's data in shared memory: its current words, their offsets, and each line's sum.
struct Panel {
  __device__ int& at(int word, int line) {
    return words[word][line / kMicroTile].values[line % kMicroTile];
  }

  /// Each row is padded by one Int4, which spreads the words of a line over the banks.
  Int4 words[kWords][kMicroTiles + 1];
  FactorOffsets lines[kTile];
  FactorOffsets terms[kDepth];
  int line_sums[kTile];
};

__device__ void fill(Panel& panel, const Factor& factor, std::int64_t lines, std::int64_t terms) {
#pragma unroll
  for (int pass = 0; pass < kTile * kWords / kBlockSize; ++pass) {
    const int i = (pass * kBlockSize) + static_cast<int>(threadIdx.x);
    const int line = i / kWords;
    const int first = i % kWords * kBytesInWord;
    const auto term = [&](int next) -> const FactorOffsets& { return panel.terms[first + next]; };
    panel.at(i % kWords, line) =
        line < lines ? read_word(factor, panel.lines[line], terms - first, term) : 0;
  }
}

__device__ void add_products(Int4 (&sums)[kMicroTile], const Panel& left, int row,
                             const Panel& right, int column) {
#pragma unroll
  for (int word = 0; word < kWords; ++word) {
    const Int4 a = left.words[word][row / kMicroTile];
    const Int4 b = right.words[word][column / kMicroTile];
#pragma unroll
    for (int i = 0; i < kMicroTile; ++i) {
#pragma unroll
      for (int j = 0; j < kMicroTile; ++j)
        sums[i].values[j] = __dp4a(a.values[i], b.values[j], sums[i].values[j]);
    }
  }
}

__global__ void __launch_bounds__(kBlockSize, 2)
    multiply_tiles(const __grid_constant__ GemmJob job) {
  __shared__ Panel panels[2];
  __shared__ Rescale::Lines::Offsets results[kTile];
  __shared__ int tile[kTile][kTile + 1];

  const Int8Gemm& p = job.gemm;
  const std::int64_t across = ceil_div(p.columns(), kTile);
  const std::int64_t down = ceil_div(p.rows(), kTile);
  const std::int64_t first_column = block_index() % across * kTile;
  const GemmRow top{block_index() / across / down, block_index() / across % down * kTile};
  const std::int64_t rows = p.rows() - top.row;
  const std::int64_t columns = p.columns() - first_column;

  // Besides multiplying, each thread has a side job for one of the factors: the first half of the
  // block computes offsets, and the second half sums the lines.
  const int thread = static_cast<int>(threadIdx.x);
  const bool lists = thread < 2 * kTile;
  const int side = thread / kTile % 2;
  const int slot = thread % kTile;
  const Factor& own = p.factors[side];
  const auto list_terms = [&](std::int64_t first) {
    if (first + slot < p.terms()) panels[side].terms[slot] = own.terms.offsets(first + slot);
  };
  if (lists) {
    const std::int64_t line = (side == kLeft ? top.row : first_column) + slot;
    const std::int64_t count = own.lines_in_matrix.value();
    if (line < count) panels[side].lines[slot] = start_of_line(own, (top.matrix * count) + line);
    list_terms(0);
  } else if (side == kLeft && slot < rows) {
    results[slot] = job.rescale.lines.offsets(top.result_line(p) + slot);
  }
  __syncthreads();

  const int row = thread / kMicroTiles * kMicroTile;
  const int column = thread % kMicroTiles * kMicroTile;
  Int4 sums[kMicroTile] = {};
  int line_sum = 0;
  for (std::int64_t done = 0; done < p.terms(); done += kDepth) {
    fill(panels[kLeft], p.factors[kLeft], rows, p.terms() - done);
    fill(panels[kRight], p.factors[kRight], columns, p.terms() - done);
    __syncthreads();
    if (lists) {
      list_terms(done + kDepth);
    } else {
#pragma unroll
      for (int word = 0; word < kWords; ++word)
        line_sum = __dp4a(panels[side].at(word, slot), kOnes, line_sum);
    }
    if (row < rows && column < columns)
      add_products(sums, panels[kLeft], row, panels[kRight], column);
    __syncthreads();
  }

  if (!lists) panels[side].line_sums[slot] = line_sum;
#pragma unroll
  for (int i = 0; i < kMicroTile; ++i) {
#pragma unroll
    for (int j = 0; j < kMicroTile; ++j) tile[row + i][column + j] = sums[i].values[j];
  }
  __syncthreads();

  const Rescaler rescaler(job.rescale);
  const bool along_columns = job.rescale.filter_strides[Rescale::result] == 1;
#pragma unroll 1
  for (int other = thread / kTile; other < kTile; other += kBlockSize / kTile) {
    const int i = along_columns ? other : slot;
    const int j = along_columns ? slot : other;
    if (i >= rows || j >= columns) continue;
    const std::int64_t filter = top.first_filter(p) + first_column + j;
    rescaler.write(results[i], filter,
                   apply_zero_points(p, filter, tile[i][j], panels[kLeft].line_sums[i],
                                     panels[kRight].line_sums[j]));
  }
}

__global__ void __launch_bounds__(kBlockSize) multiply_each(const __grid_constant__ GemmJob job) {
  __shared__ FactorOffsets terms[2][kBlockSize];

  const Int8Gemm& p = job.gemm;
  const Factor& x = p.factors[kLeft];
  const Factor& weights = p.factors[kRight];
  const bool exists = global_thread() < x.lines.count * p.columns();
  std::int64_t index = exists ? global_thread() : 0;
  const std::int64_t column = weights.lines_in_matrix.split(index);
  const GemmRow at = GemmRow::number(p, index);
  const std::int64_t filter = at.first_filter(p) + column;
  const FactorOffsets left = start_of_line(x, (at.matrix * p.rows()) + at.row);
  const FactorOffsets right = start_of_line(weights, (at.matrix * p.columns()) + column);
  const int a0 = shifted_zero_point(x, 0);
  const int b0 = shifted_zero_point(weights, filter);

  std::uint32_t sum = 0;
  for (std::int64_t done = 0; done < p.terms(); done += kBlockSize) {
    if (done > 0) __syncthreads();
    if (const std::int64_t term = done + threadIdx.x; term < p.terms()) {
      terms[kLeft][threadIdx.x] = x.terms.offsets(term);
      terms[kRight][threadIdx.x] = weights.terms.offsets(term);
    }
    __syncthreads();
    for (int i = 0; exists && i < kBlockSize && done + i < p.terms(); ++i) {
      sum += (read_shifted<std::int8_t>(x, left, terms[kLeft][i]) - a0) *
             (read_shifted<std::int8_t>(weights, right, terms[kRight][i]) - b0);
    }
  }
  if (exists)
    Rescaler(job.rescale).write(job.rescale.lines.offsets(at.result_line(p)), filter, sum);
}

}  // namespace

void multiply(const Int8Gemm& gemm, const Rescale& rescale, StreamHandle stream) {
  const GemmJob job{gemm, rescale};
  const std::int64_t matrices = gemm.matrices.value();
  if (gemm.columns() < Int8Gemm::kLeastTiledColumns)
    return launch_each(multiply_each, matrices * gemm.rows() * gemm.columns(), stream, job);
  launch(multiply_tiles, matrices * ceil_div(gemm.rows(), kTile) * ceil_div(gemm.columns(), kTile),
         kBlockSize, stream, job);
}

}  // namespace opweave::kernels::cuda
