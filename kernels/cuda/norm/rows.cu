// The one-pass kernels, for sets that are contiguous rows of at most several thousand elements, as
// in most layer norms. A team of threads holds a row in its registers, so the data is read once.
// Register slot `k` of a thread holds chunk `k * team size + member` of the row.
//
// In the forward pass, a first sum gives a rough mean, and the deviations from that give its
// correction and the variance. In the backward pass, a team takes one row after another and also
// keeps its partial sums of the parameters' gradients in registers, which leaves room for half as
// many elements.

#include "kernels/cuda/norm/epilogue.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

/// The most threads in a block that can have 128 registers each.
constexpr int kMostThreads = 512;
/// The elements that a thread holds.
constexpr int kHeldForward = 32;
constexpr int kHeldBackward = 16;

struct RowsJob : Job {
  /// The position in the row at which one of the thread's register slots starts. The slot is unused
  /// if that is beyond the row.
  template <int kWidth>
  __device__ int position_of(int slot) const {
    return ((slot * team.size()) + team.member()) * kWidth;
  }

  Team team;
  int size;
  /// One over `size`.
  float share;
};

struct Spread {
  __device__ Spread operator+(const Spread& other) const {
    return {deviations + other.deviations,
            {squares.plain + other.squares.plain, squares.shrunk + other.squares.shrunk}};
  }

  float deviations;
  Squares squares;
};

__device__ Terms forward_terms(const RowsJob& job, float mean, const Spread& spread) {
  const float shift = job.norm.is_centered() ? spread.deviations * job.share : 0;
  const Squares& squares = spread.squares;
  const float unit = squares.overflowed() ? Squares::kShrink : 1;
  const float variance = ((squares.overflowed() ? squares.shrunk : squares.plain) * job.share) -
                         ((shift * unit) * (shift * unit));
  const float epsilon = static_cast<float>(job.norm.epsilon) * unit * unit;
  return {mean, shift, unit / std::sqrt((variance < 0 ? 0 : variance) + epsilon), 0, 0};
}

template <int kWidth>
__device__ Chunk<kWidth> parameter_at(const Norm& norm, const Source& from,
                                      std::int64_t first_channel, std::int64_t position,
                                      float if_absent) {
  if (norm.parameters_by_position) return read_chunk<kWidth>(from, position, if_absent);
  norm.length.split(position);
  return Chunk<kWidth>::all(read(from, first_channel + position, if_absent));
}

/// Starts the loads of the thread's part of a row of `size` elements, if the operand is there.
template <int kWidth, int kSlots>
__device__ void fetch_row(const RowsJob& job, const Source& from, std::int64_t start, int size,
                          Fetched<kWidth> (&slots)[kSlots]) {
  if (from.data == nullptr) return;
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position < size) slots[k].start(from, start + position);
  }
}

/// `x + residual`, rounded as it would be in memory.
template <int kWidth>
__device__ Chunk<kWidth> rounded_sum(Chunk<kWidth> x, const Chunk<kWidth>& residual,
                                     Element element) {
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    x[i] += residual[i];
    if (element != Element::f32) x[i] = widen(element, narrow(element, x[i]));
  }
  return x;
}

template <int kWidth, bool kFused>
__global__ void __launch_bounds__(kMostThreads)
    normalize_rows(const __grid_constant__ RowsJob job) {
  constexpr int kSlots = kHeldForward / kWidth;
  const Norm& norm = job.norm;
  const std::int64_t row = job.team.index();
  const std::int64_t start = row * job.size;
  const int size = row < norm.sets ? job.size : 0;

  Fetched<kWidth> fetched[kSlots];
  // The residual, and later the addend.
  Fetched<kWidth> second[kSlots];
  fetch_row(job, job.in.x, start, size, fetched);
  if constexpr (kFused) fetch_row(job, job.in.residual, start, size, second);
  Chunk<kWidth> x[kSlots];
  float mean = 0;
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    x[k] = fetched[k].get(job.in.x);
    if (kFused && job.in.residual.data != nullptr) {
      x[k] = rounded_sum(x[k], second[k].get(job.in.x), job.in.x.element);
      const int position = job.position_of<kWidth>(k);
      if (position < size) write(job.out.sum, start + position, x[k]);
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) mean += x[k][i] * job.share;
  }
  if constexpr (kFused) fetch_row(job, job.in.addend, start, size, second);
  mean = norm.is_centered() ? job.team.sum(mean) : 0;

  Spread spread = {};
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    if (job.position_of<kWidth>(k) >= size) continue;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      spread.deviations += x[k][i] - mean;
      spread.squares.add(x[k][i] - mean);
    }
  }
  const Terms terms = forward_terms(job, mean, job.team.sum(spread));
  if (size == 0) return;
  if (job.team.member() == 0) {
    write(job.out.mean, row, std::isfinite(mean) ? mean + terms.shift : mean);
    write(job.out.rstd, row, terms.rstd);
  }

  const std::int64_t channel = norm.channel_of(row * norm.lines_per_set.value());
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position >= size) continue;
    const auto scale = parameter_at<kWidth>(norm, job.in.scale, channel, position, 1);
    const auto bias = parameter_at<kWidth>(norm, job.in.bias, channel, position, 0);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x[k][i] = (terms.normal(x[k][i]) * scale[i]) + bias[i];
    if constexpr (kFused) x[k] = finished(job, x[k], second[k].get(job.in.addend));
    write(job.out.result, start + position, x[k]);
  }
}

/// Every thread of the block must call it, even with a row beyond the last, because it may have
/// barriers.
template <int kWidth, int kSlots>
__device__ void differentiate_row(const RowsJob& job, std::int64_t row,
                                  const Chunk<kWidth> (&scale)[kSlots],
                                  Shares (&shares)[kSlots][kWidth]) {
  const std::int64_t start = row * job.size;
  const int size = row < job.norm.sets ? job.size : 0;
  Fetched<kWidth> xs[kSlots];
  Fetched<kWidth> grads[kSlots];
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position >= size) continue;
    xs[k].start(job.in.x, start + position);
    grads[k].start(job.in.grad, start + position);
  }
  const float mean = size > 0 ? read(job.in.mean, row) : 0;
  const float rstd = size > 0 ? read(job.in.rstd, row) : 0;

  Chunk<kWidth> x[kSlots];
  Chunk<kWidth> grad[kSlots];
  Sums<float> sums = {};
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    x[k] = xs[k].get(job.in.x);
    grad[k] = grads[k].get(job.in.grad);
    if (job.position_of<kWidth>(k) >= size) continue;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums.add(x[k][i] - mean, scaled(grad[k][i], scale[k][i]));
  }
  const Terms terms = backward_terms(job.norm, mean, rstd, job.team.sum(sums), job.share);

#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position >= size) continue;
    Chunk<kWidth> result;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      shares[k][i].add(terms.normal(x[k][i]), grad[k][i]);
      result[i] = terms.gradient(x[k][i], scaled(grad[k][i], scale[k][i]));
    }
    write(job.out.result, start + position, result);
  }
}

template <int kWidth>
__global__ void __launch_bounds__(kMostThreads)
    differentiate_rows(const __grid_constant__ RowsJob job) {
  constexpr int kSlots = kHeldBackward / kWidth;
  const Team& team = job.team;
  Chunk<kWidth> scale[kSlots] = {};
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position < job.size) scale[k] = read_chunk<kWidth>(job.in.scale, position, 1);
  }
  Shares shares[kSlots][kWidth] = {};
  for (std::int64_t first = block_index() * team.per_block(); first < job.norm.sets;
       first += std::int64_t{gridDim.x} * team.per_block())
    differentiate_row(job, first + team.in_block(), scale, shares);
  if (!job.norm.has_totals) return;

  // Teams that share a warp add up their partial sums, and write one part between them.
  for (int mask = team.size(); mask < kWarpSize; mask *= 2) {
#pragma unroll
    for (int i = 0; i < kHeldBackward; ++i) {
      Shares& own = shares[i / kWidth][i % kWidth];
      const Shares other = shuffle_xor(own, mask);
      own = {own.scale + other.scale, own.bias + other.bias};
    }
  }
  if (static_cast<int>(threadIdx.x % kWarpSize) >= team.size()) return;
  const std::int64_t part = team.size() > kWarpSize ? block_index() : global_thread() / kWarpSize;
#pragma unroll
  for (int i = 0; i < kHeldBackward; ++i) {
    const int position = job.position_of<kWidth>(i / kWidth) + (i % kWidth);
    if (position < job.size)
      job.shares[(part * job.size) + position] = shares[i / kWidth][i % kWidth];
  }
}

template <int kWidth>
auto kernel_for(const Job& job) {
  if (job.norm.backward) return &differentiate_rows<kWidth>;
  return job.is_fused() ? &normalize_rows<kWidth, true> : &normalize_rows<kWidth, false>;
}

int held(const Norm& norm) { return norm.backward ? kHeldBackward : kHeldForward; }

Team team_for(const Norm& norm) { return Team(ceil_div(norm.set_size(), held(norm))); }

std::int64_t blocks_for(const Norm& norm, const Team& team) {
  if (!norm.has_totals) return team.blocks_for(norm.sets);
  // Every block writes partial sums for the parameters' gradients, so launch no more blocks than
  // can run at once, and give each team a few rows.
  return std::min(team.blocks_for(ceil_div(norm.sets, 2)),
                  std::int64_t{norm.multiprocessors} * (kMostThreads / team.block_size()));
}

}  // namespace

bool fits_in_registers(const Norm& norm) {
  if (norm.is_given() || norm.inner.value() > 1 || norm.repeats != 1) return false;
  if (norm.backward ? !norm.parameters_by_position : norm.has_totals) return false;
  return norm.set_size() > 0 && norm.set_size() <= std::int64_t{kMostThreads} * held(norm);
}

std::int64_t parts_from_rows(const Norm& norm) {
  const Team team = team_for(norm);
  return blocks_for(norm, team) * (team.block_size() / std::max(team.size(), kWarpSize));
}

void run_rows(const Job& job, StreamHandle stream) {
  const Norm& norm = job.norm;
  const Team team = team_for(norm);
  const auto size = static_cast<int>(norm.set_size());
  launch(job.takes_packs() ? kernel_for<kPackSize>(job) : kernel_for<1>(job),
         blocks_for(norm, team), team.block_size(), stream,
         RowsJob{job, team, size, 1 / static_cast<float>(size)});
}

}  // namespace opweave::kernels::cuda::norms
