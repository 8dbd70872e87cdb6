// Running sums. A team of threads goes along a row or down eight columns (see threads/teams.hpp) in
// rounds. Each member sums its own elements, the team scans those sums, and a carry takes the total
// to the next round. The carry of floats is a double, so the error does not grow with the length.
// Nothing is subtracted, because infinities would turn into NaN. A thread writes only what it read
// itself, so the output may overwrite the input.

#include "kernels/cuda/reduce/cumsum.hpp"

#include "kernels/cuda/simd/partial_packs.cuh"
#include "kernels/cuda/threads/teams.cuh"

namespace opweave::kernels::cuda {
namespace {

using teams::kChunkSize, teams::Lines, teams::Chunks, teams::ThreadSlot, teams::Span, teams::Tiling;

struct CumsumJob : Cumsum {
  /// The chunk at `step`, where steps count in the direction of the sum.
  __device__ Span span(const ThreadSlot& slot, const Span& top, std::int64_t step) const {
    if (step >= slot.end) return {0, 1, 0};
    if (form.reverse) step = lines.tiling.steps - 1 - step;
    return lines.tiling.rows ? lines.in_row(top, step) : lines.in_columns(top, step);
  }

  const void* x;
  void* out;
  void* workspace;
  Lines::Pass pass;
};

template <class T>
using Carry = std::conditional_t<std::is_integral_v<T>, T, double>;

/// Replaces a value with its running sum.
template <class T>
__device__ void advance(T& sum, T& value, bool exclusive) {
  const T before = sum;
  sum += value;
  value = exclusive ? before : sum;
}

template <class T>
struct Scanned {
  T before;
  T total;
};

/// A scan within a team, for a tiling of rows: the sum of `value` over the earlier members, and
/// over all members.
template <class T>
__device__ Scanned<T> scan_row(int members, T value) {
  const int lanes = members < kWarpSize ? members : kWarpSize;
  const int thread = static_cast<int>(threadIdx.x);
  const int lane = thread & (lanes - 1);
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(~0U, value, distance);
    if (lane >= distance) value += earlier;
  }
  const T previous = __shfl_up_sync(~0U, value, 1);
  const T before = lane == 0 ? 0 : previous;
  const T of_warp = __shfl_sync(~0U, value, (thread % kWarpSize) | (lanes - 1));
  if (members <= kWarpSize) return {before, of_warp};

  __shared__ T of_warps[kBlockSize / kWarpSize];
  // Other threads may still be reading `of_warps` in the previous round.
  __syncthreads();
  if (lane == 0) of_warps[thread / kWarpSize] = of_warp;
  __syncthreads();
  Scanned<T> scanned = {};
  for (int warp = 0; warp < members / kWarpSize; ++warp) {
    if (warp == thread / kWarpSize) scanned.before = scanned.total + before;
    scanned.total += of_warps[warp];
  }
  return scanned;
}

/// A member takes one chunk in each round, and fetches the next one meanwhile.
template <class T>
__global__ void __launch_bounds__(kBlockSize) cumsum_rows(const __grid_constant__ CumsumJob job) {
  const Tiling& tiling = job.lines.tiling;
  const ThreadSlot slot(tiling);
  const Span top = job.lines.top_of(slot.unit);
  const auto total_of = [&](std::int64_t part) -> Carry<T>& {
    return static_cast<Carry<T>*>(job.workspace)[(slot.unit * tiling.parts) + part];
  };
  Carry<T> carry = 0;
  if (job.pass == Lines::Pass::results) {
    for (std::int64_t part = slot.member; part < slot.part; part += tiling.members)
      carry += total_of(part);
    carry = combine_row(tiling, carry, Plus());
  }

  const std::int64_t first = slot.begin + slot.member;
  Span next = job.span(slot, top, first);
  auto bits = Chunks<T>::fetch(job.x, job.element, next);
  for (std::int64_t done = 0; done < tiling.share; done += tiling.members) {
    const Span chunk = next;
    auto values = Chunks<T>::unpack(bits, job.element);
    next = job.span(slot, top, first + done + tiling.members);
    bits = Chunks<T>::fetch(job.x, job.element, next);

    T sum = 0;
    if (job.form.reverse) {
#pragma unroll
      for (int j = kChunkSize - 1; j >= 0; --j) advance(sum, values[j], job.form.exclusive);
    } else {
#pragma unroll
      for (T& value : values.values) advance(sum, value, job.form.exclusive);
    }
    const Scanned<T> scanned = scan_row(tiling.members, sum);
    const auto start = static_cast<T>(carry + scanned.before);
    carry += scanned.total;
    if (job.pass == Lines::Pass::totals) continue;
#pragma unroll
    for (T& value : values.values) value += start;
    Chunks<T>::store(job.out, job.element, chunk, values, job.form.accumulate);
  }
  if (job.pass == Lines::Pass::totals && slot.works && slot.member == 0)
    total_of(slot.part) = carry;
}

/// A member takes adjacent rows in each round. Then each column has one thread, which scans the
/// members' sums in shared memory and keeps the carry.
template <class T>
__global__ void __launch_bounds__(kBlockSize)
    cumsum_columns(const __grid_constant__ CumsumJob job) {
  constexpr int kRows = sizeof(T) == 4 ? 4 : 1;
  __shared__ T sums[kBlockSize * kChunkSize];
  __shared__ Carry<T> carries[kBlockSize * kChunkSize];
  const Tiling& tiling = job.lines.tiling;
  const ThreadSlot slot(tiling);
  const Span top = job.lines.top_of(slot.unit);
  const int thread = static_cast<int>(threadIdx.x);
  const int width = tiling.teams * kChunkSize;
  const auto for_each_column = [&](const auto& visit) {
    const std::int64_t columns = (tiling.units - slot.first_unit) * kChunkSize;
    for (int column = thread; column < width && column < columns; column += kBlockSize)
      visit(column);
  };
  const auto total_of = [&](std::int64_t part, int column) -> Carry<T>& {
    const std::int64_t unit = (part * tiling.units) + slot.first_unit;
    return static_cast<Carry<T>*>(job.workspace)[(unit * kChunkSize) + column];
  };
  for_each_column([&](int column) {
    const std::int64_t earlier = job.pass == Lines::Pass::results ? slot.part : 0;
    Carry<T> carry = 0;
    for (std::int64_t part = 0; part < earlier; ++part) carry += total_of(part, column);
    carries[column] = carry;
  });

  const int round = kRows * tiling.members;
  for (std::int64_t done = 0; done < tiling.share; done += round) {
    const std::int64_t step = slot.begin + done + (std::int64_t{slot.member} * kRows);
    typename Chunks<T>::Bits bits[kRows];
#pragma unroll
    for (int k = 0; k < kRows; ++k)
      bits[k] = Chunks<T>::fetch(job.x, job.element, job.span(slot, top, step + k));
    typename Chunks<T>::Values values[kRows];
#pragma unroll
    for (int k = 0; k < kRows; ++k) values[k] = Chunks<T>::unpack(bits[k], job.element);
#pragma unroll
    for (int j = 0; j < kChunkSize; ++j) {
      T sum = 0;
#pragma unroll
      for (auto& row : values) advance(sum, row[j], job.form.exclusive);
      sums[(thread * kChunkSize) + j] = sum;
    }
    __syncthreads();
    for_each_column([&](int column) {
      const auto start = static_cast<T>(carries[column]);
      T sum = 0;
      for (int i = column; i < tiling.members * width; i += width) {
        advance(sum, sums[i], true);
        sums[i] += start;
      }
      carries[column] += sum;
    });
    __syncthreads();
    if (job.pass == Lines::Pass::totals) continue;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
#pragma unroll
      for (int j = 0; j < kChunkSize; ++j) values[k][j] += sums[(thread * kChunkSize) + j];
      Chunks<T>::store(job.out, job.element, job.span(slot, top, step + k), values[k],
                       job.form.accumulate);
    }
  }
  if (job.pass == Lines::Pass::totals)
    for_each_column([&](int column) { total_of(slot.part, column) = carries[column]; });
}

}  // namespace

void Cumsum::run(const void* x, void* out, void* workspace, StreamHandle stream) const {
  const Tiling& tiling = lines.tiling;
  const auto floats = tiling.rows ? cumsum_rows<float> : cumsum_columns<float>;
  const auto integers = tiling.rows ? cumsum_rows<std::int64_t> : cumsum_columns<std::int64_t>;
  lines.for_each_pass([&](Lines::Pass pass) {
    launch(has_packs(element) ? floats : integers, tiling.blocks(), tiling.threads(), stream,
           CumsumJob{*this, x, out, workspace, pass});
  });
}

}  // namespace opweave::kernels::cuda
