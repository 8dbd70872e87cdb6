// Before a vendor's product, up to a warp of threads takes each line of a factor, a word to a
// thread. After it, a thread takes a few sums of one row, which lie far apart so that each access
// of a warp is one run.

#include <bit>

#include "kernels/cuda/int8/gemm.cuh"
#include "kernels/cuda/int8/requantize.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {
namespace {

/// They share the thread's divisions.
constexpr int kSumsOfThread = 8;

struct LinesJob {
  Factor factor;
  MovedLines to;
  std::int64_t words;
  /// The threads of a line, as an exponent of two.
  int team;
};

__global__ void __launch_bounds__(kBlockSize) move_words(const __grid_constant__ LinesJob job) {
  const Factor& f = job.factor;
  const int members = 1 << job.team;
  const int member = static_cast<int>(threadIdx.x) & (members - 1);
  const std::int64_t line = global_thread() >> job.team;
  const bool exists = line < f.lines.count;
  int sum = 0;
  if (exists) {
    const FactorOffsets start = start_of_line(f, line);
    std::int64_t matrix = line;
    const std::int64_t row = f.lines_in_matrix.split(matrix);
    const std::int64_t to = (matrix * job.to.matrix_stride) + (row * job.to.leading);
    for (std::int64_t i = member; i < job.words; i += members) {
      const std::int64_t first = i * kBytesInWord;
      const int word = read_word(f, start, f.terms.count - first,
                                 [&](int next) { return f.terms.offsets(first + next); });
      if (job.to.values != nullptr) *reinterpret_cast<int*>(job.to.values + to + first) = word;
      sum = __dp4a(word, kOnes, sum);
    }
  }
  if (job.to.sums == nullptr) return;
  sum = combine_in_warp(sum, Plus(), members);
  if (exists && member == 0) job.to.sums[line] = sum;
}

struct FinishJob {
  Int8Gemm product;
  MovedSums sums;
  Rescale rescale;
  /// The threads of a row.
  Divisor ways;
};

__global__ void __launch_bounds__(kBlockSize) finish_sums(const __grid_constant__ FinishJob job) {
  const Int8Gemm& p = job.product;
  std::int64_t index = global_thread();
  const std::int64_t first = job.ways.split(index);
  if (index >= p.factors[Int8Gemm::left].lines.count) return;
  const ProductRow at = ProductRow::number(p, index);
  const std::int64_t row = (at.matrix * p.rows()) + at.row;
  const std::int32_t of_row = PerFilter<std::int32_t>{job.sums.of_lines[Int8Gemm::left], 1}[row];
  const PerFilter<std::int32_t> of_columns{job.sums.of_lines[Int8Gemm::right], 1};
  const Rescale::Lines::Offsets line = job.rescale.lines.offsets(at.result_line(p));
  const Rescaler rescaler(job.rescale);
#pragma unroll 1
  for (std::int64_t column = first; column < p.columns(); column += job.ways.value()) {
    const std::int64_t filter = at.first_filter(p) + column;
    rescaler.write(line, filter,
                   centered(p, filter, job.sums.of_products[(row * job.sums.leading) + column],
                            of_row, of_columns[(at.matrix * p.columns()) + column]));
  }
}

}  // namespace

void move_lines(const Factor& factor, const MovedLines& to, StreamHandle stream) {
  const std::int64_t words = ceil_div(std::max(factor.terms.count, to.leading), kBytesInWord);
  const int team =
      std::bit_width(static_cast<unsigned>(std::clamp<std::int64_t>(words, 1, kWarpSize) - 1));
  launch_each(move_words, factor.lines.count << team, stream, LinesJob{factor, to, words, team});
}

void finish(const Int8Gemm& product, const MovedSums& sums, const Rescale& rescale,
            StreamHandle stream) {
  const std::int64_t ways = std::max(ceil_div(product.columns(), kSumsOfThread),
                                     std::min<std::int64_t>(product.columns(), kWarpSize));
  launch_each(finish_sums, product.factors[Int8Gemm::left].lines.count * ways, stream,
              FinishJob{product, sums, rescale, ways});
}

}  // namespace opweave::kernels::cuda
