// The passes around a vendor's s8 GEMM. In the one before it, up to a warp of threads copies and
// sums each line of a factor, one 32-bit word to a thread at a time. In the epilogue after it, a
// thread takes a few sums of one row. Those lie far apart, so that each access of a warp is
// contiguous.

#include <bit>

#include "kernels/cuda/int8/gemm.cuh"
#include "kernels/cuda/int8/requantize.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {
namespace {

/// A thread takes several sums to amortize the divisions that locate its row.
constexpr int kSumsOfThread = 8;

struct LinesJob {
  Factor factor;
  ShiftedLines to;
  std::int64_t words;
  /// The base-2 logarithm of the number of threads for each line.
  int team;
};

__global__ void __launch_bounds__(kBlockSize) shift_words(const __grid_constant__ LinesJob job) {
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

struct EpilogueJob {
  Int8Gemm gemm;
  ShiftedSums sums;
  Rescale rescale;
  /// The number of threads for each row.
  Divisor ways;
};

__global__ void __launch_bounds__(kBlockSize)
    apply_epilogue(const __grid_constant__ EpilogueJob job) {
  const Int8Gemm& p = job.gemm;
  std::int64_t index = global_thread();
  const std::int64_t first = job.ways.split(index);
  if (index >= p.factors[Int8Gemm::left].lines.count) return;
  const GemmRow at = GemmRow::number(p, index);
  const std::int64_t row = (at.matrix * p.rows()) + at.row;
  const std::int32_t of_row = PerFilter<std::int32_t>{job.sums.of_lines[Int8Gemm::left], 1}[row];
  const PerFilter<std::int32_t> of_columns{job.sums.of_lines[Int8Gemm::right], 1};
  const Rescale::Lines::Offsets line = job.rescale.lines.offsets(at.result_line(p));
  const Rescaler rescaler(job.rescale);
#pragma unroll 1
  for (std::int64_t column = first; column < p.columns(); column += job.ways.value()) {
    const std::int64_t filter = at.first_filter(p) + column;
    rescaler.write(
        line, filter,
        apply_zero_points(p, filter, job.sums.of_products[(row * job.sums.leading) + column],
                          of_row, of_columns[(at.matrix * p.columns()) + column]));
  }
}

}  // namespace

void shift_lines(const Factor& factor, const ShiftedLines& to, StreamHandle stream) {
  const std::int64_t words = ceil_div(std::max(factor.terms.count, to.leading), kBytesInWord);
  const int team =
      std::bit_width(static_cast<unsigned>(std::clamp<std::int64_t>(words, 1, kWarpSize) - 1));
  launch_each(shift_words, factor.lines.count << team, stream, LinesJob{factor, to, words, team});
}

void run_epilogue(const Int8Gemm& gemm, const ShiftedSums& sums, const Rescale& rescale,
                  StreamHandle stream) {
  const std::int64_t ways = std::max(ceil_div(gemm.columns(), kSumsOfThread),
                                     std::min<std::int64_t>(gemm.columns(), kWarpSize));
  launch_each(apply_epilogue, gemm.factors[Int8Gemm::left].lines.count * ways, stream,
              EpilogueJob{gemm, sums, rescale, ways});
}

}  // namespace opweave::kernels::cuda
