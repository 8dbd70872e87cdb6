// Softmax and its gradient. A team of threads reduces a row or eight columns (see
// threads/teams.hpp), and then writes their results. In a round each member holds 32 values in
// registers, so a line that takes one round is read once: a row of up to 16,384 elements, or half
// that for a gradient. A longer line is read again from its end, which is the likeliest to be in
// the cache still. A thread writes only what it read itself, so the output may overwrite an input.

#include "kernels/cuda/softmax/softmax.hpp"

#include "kernels/cuda/simd/partial_packs.cuh"
#include "kernels/cuda/threads/teams.cuh"

namespace opweave::kernels::cuda {
namespace {

using teams::kChunkSize, teams::Lines, teams::Chunks, teams::ThreadSlot, teams::Span;

constexpr int kHeldPacks = 4;
constexpr int kLongRowThreads = 512;

struct SoftmaxJob : Softmax {
  const void* in[2];
  void* out;
  void* workspace;
  Lines::Pass pass;
};

// Forward and Backward are the two Formulas. Each holds the total of some elements of a line. `of`
// computes it from the first `count` of N elements, whose values `at(input, i)` gives. `finished`
// turns the total of a whole line into the form that `apply` needs.

/// The largest element, and the sum of exp(x - largest).
struct Forward {
  static constexpr int kInputs = 1;

  /// The total of no elements. It is finite, so that elements of -inf add zeros and not NaN.
  __device__ static Forward none() { return {std::numeric_limits<float>::lowest(), 0}; }

  // The fast exponential is inexact only for terms too small to change the sum.
  template <int N, class At>
  __device__ static Forward of(int count, const At& at, bool /*logarithm*/) {
    Forward total = none();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) total.largest = fmaxf(total.largest, at(0, i));
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) total.sum += __expf(at(0, i) - total.largest);
    }
    return total;
  }

  /// Gives the same bits in either order, so that equal elements get equal results from any thread.
  __device__ static Forward merge(Forward a, Forward b) {
    const Forward high = a.largest > b.largest ? a : b;
    const Forward low = a.largest > b.largest ? b : a;
    return {high.largest, high.sum + (low.sum * __expf(low.largest - high.largest))};
  }

  __device__ Forward finished(bool logarithm) const {
    return {largest, logarithm ? logf(sum) : 1 / sum};
  }

  __device__ float apply(float x, float /*result*/, bool logarithm) const {
    return logarithm ? (x - largest) - sum : expf(x - largest) * sum;
  }

  float largest;
  float sum;
};

/// The sum of the gradient. For softmax, but not its logarithm, each term is weighted by the
/// result.
struct Backward {
  static constexpr int kInputs = 2;

  __device__ static Backward none() { return {0}; }

  template <int N, class At>
  __device__ static Backward of(int count, const At& at, bool logarithm) {
    Backward total = none();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) total.sum += at(0, i) * (logarithm ? 1 : at(1, i));
    }
    return total;
  }

  __device__ static Backward merge(Backward a, Backward b) { return {a.sum + b.sum}; }
  __device__ Backward finished(bool /*logarithm*/) const { return *this; }

  __device__ float apply(float grad, float result, bool logarithm) const {
    return logarithm ? grad - (expf(result) * sum) : (grad - sum) * result;
  }

  float sum;
};

/// One thread's share of a row, or of eight columns.
template <class Formula, bool kRows>
class Member {
 public:
  __device__ explicit Member(const SoftmaxJob& job)
      : job_(job), slot_(job.lines.tiling), top_(job.lines.top_of(slot_.unit)) {
#pragma unroll
    for (Formula& total : totals_) total = Formula::none();
  }

  __device__ void run() {
    const std::int64_t first = slot_.begin + slot_.member;
    const int round = kChunks * job_.lines.tiling.members;
    const bool sums_parts = job_.pass == Lines::Pass::results;
    std::int64_t step = first;
    for (; step < slot_.end; step += round) {
      if (sums_parts) continue;
      load(step);
      add(step);
    }
    if (sums_parts) add_parts();
    combine();
    if (job_.pass == Lines::Pass::totals) return store_part();

#pragma unroll
    for (Formula& total : totals_) total = total.finished(job_.form.logarithm);
    for (bool is_held = !sums_parts; step > first; is_held = false) {
      step -= round;
      if (!is_held) load(step);
      store(step);
    }
  }

 private:
  static constexpr int kInputs = Formula::kInputs;
  static constexpr int kChunks = kHeldPacks / kInputs;
  static constexpr int kLines = kRows ? 1 : kChunkSize;
  static_assert(sizeof(Formula) <= Lines::kTotalBytes);

  /// Chunk `k` of the round that starts at `step`.
  __device__ Span span(std::int64_t step, int k) const {
    step += k * job_.lines.tiling.members;
    if (step >= slot_.end) return {0, 1, 0};
    return kRows ? job_.lines.in_row(top_, step) : job_.lines.in_columns(top_, step);
  }

  __device__ void load(std::int64_t step) {
    PackBits bits[kChunks][kInputs];
#pragma unroll
    for (int k = 0; k < kChunks; ++k) {
      const Span chunk = span(step, k);
#pragma unroll
      for (int i = 0; i < kInputs; ++i) {
        bits[k][i] =
            chunk.count > 0 ? Chunks<float>::fetch(job_.in[i], job_.element, chunk) : PackBits();
      }
    }
#pragma unroll
    for (int k = 0; k < kChunks; ++k) {
#pragma unroll
      for (int i = 0; i < kInputs; ++i) held_[k][i] = unpack(bits[k][i], job_.element);
    }
  }

  template <int N, class At>
  __device__ void add(Formula& total, int count, const At& at) const {
    total = Formula::merge(total, Formula::template of<N>(count, at, job_.form.logarithm));
  }

  __device__ void add(std::int64_t step) {
    if constexpr (kRows) {
#pragma unroll
      for (int k = 0; k < kChunks; ++k) {
        if (const int count = span(step, k).count; count > 0)
          add<kChunkSize>(totals_[0], count, [&](int i, int j) { return held_[k][i][j]; });
      }
    } else {
      int rows = 0;
#pragma unroll
      for (int k = 0; k < kChunks; ++k) rows += span(step, k).count > 0 ? 1 : 0;
#pragma unroll
      for (int j = 0; j < kLines; ++j)
        add<kChunks>(totals_[j], rows, [&](int i, int k) { return held_[k][i][j]; });
    }
  }

  __device__ void combine() {
    const auto merge = [](Formula a, Formula b) { return Formula::merge(a, b); };
    if constexpr (kRows) {
      totals_[0] = combine_row(job_.lines.tiling, totals_[0], merge);
    } else {
      const Formula* const of_block = combine_columns(job_.lines.tiling, totals_, merge);
#pragma unroll
      for (int j = 0; j < kLines; ++j) totals_[j] = of_block[(slot_.team * kLines) + j];
    }
  }

  __device__ Formula* totals_of(std::int64_t part) const {
    return static_cast<Formula*>(job_.workspace) +
           (((part * job_.lines.tiling.units) + slot_.unit) * kLines);
  }

  __device__ void store_part() const {
    if (!slot_.works || slot_.member != 0) return;
#pragma unroll
    for (int j = 0; j < kLines; ++j) totals_of(slot_.part)[j] = totals_[j];
  }

  __device__ void add_parts() {
    const teams::Tiling& tiling = job_.lines.tiling;
    for (std::int64_t part = slot_.member; part < tiling.parts; part += tiling.members) {
#pragma unroll
      for (int j = 0; j < kLines; ++j) totals_[j] = Formula::merge(totals_[j], totals_of(part)[j]);
    }
  }

  __device__ void store(std::int64_t step) const {
#pragma unroll
    for (int k = 0; k < kChunks; ++k) {
      const Span chunk = span(step, k);
      if (chunk.count == 0) continue;
      Pack values;
#pragma unroll
      for (int j = 0; j < kChunkSize; ++j) {
        values[j] = totals_[j % kLines].apply(held_[k][0][j], held_[k][kInputs - 1][j],
                                              job_.form.logarithm);
      }
      Chunks<float>::store(job_.out, job_.element, chunk, values, job_.form.accumulate);
    }
  }

  const SoftmaxJob& job_;
  ThreadSlot slot_;
  Span top_;
  Pack held_[kChunks][kInputs] = {};
  Formula totals_[kLines] = {};
};

template <class Formula, bool kRows, int kThreads, int kResidentBlocks>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    softmax_lines(const __grid_constant__ SoftmaxJob job) {
  Member<Formula, kRows>(job).run();
}

/// The kernel for rows needs about 80 registers. That for long rows is held to fewer and spills a
/// little, so that two blocks are resident and one loads while the other sums.
template <class Formula>
auto kernel_for(const teams::Tiling& tiling) {
  if (!tiling.rows) return softmax_lines<Formula, false, kBlockSize, 2>;
  return tiling.threads() <= kBlockSize ? softmax_lines<Formula, true, kBlockSize, 3>
                                        : softmax_lines<Formula, true, kLongRowThreads, 2>;
}

}  // namespace

Softmax::Softmax(const AxisLines& axis, Element type, Form what, int multiprocessors)
    : lines(axis,
            {.chunks = kHeldPacks / (what.backward ? Backward::kInputs : Forward::kInputs),
             .row_members = kLongRowThreads},
            multiprocessors),
      element(type),
      form(what) {}

void Softmax::run(const void* in, const void* result, void* out, void* workspace,
                  StreamHandle stream) const {
  const teams::Tiling& tiling = lines.tiling;
  const auto kernel = form.backward ? kernel_for<Backward>(tiling) : kernel_for<Forward>(tiling);
  lines.for_each_pass([&](Lines::Pass pass) {
    launch(kernel, tiling.blocks(), tiling.threads(), stream,
           SoftmaxJob{*this, {in, result}, out, workspace, pass});
  });
}

}  // namespace opweave::kernels::cuda
