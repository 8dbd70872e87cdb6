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

/// The sums of a row's deviations from its rough mean, and of their squares.
struct Spread {
  __device__ Spread operator+(const Spread& other) const {
    return {deviations + other.deviations, squares + other.squares};
  }

  float deviations;
  float squares;
};

/// The deviations in `spread` were multiplied by `unit` before they were squared.
__device__ Terms forward_terms(const RowsJob& job, float mean, const Spread& spread, float unit) {
  const float shift = job.norm.is_centered() ? spread.deviations * job.share : 0;
  const float variance = (spread.squares * job.share) - ((shift * unit) * (shift * unit));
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
template <int kWidth, Known kKnown, int kSlots>
__device__ void fetch_row(const RowsJob& job, const Source& from, std::int64_t start, int size,
                          Fetched<kWidth, kKnown> (&slots)[kSlots]) {
  if (from.data == nullptr) return;
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position < size) slots[k].start(from, start + position);
  }
}

/// If the type is known, the parameters have it too, and are by position. The row then stays in
/// registers as it was loaded, which leaves room to load the parameters while the team sums.
template <int kWidth, bool kFused, Known kKnown>
__global__ void __launch_bounds__(kMostThreads)
    normalize_rows(const __grid_constant__ RowsJob job) {
  constexpr int kSlots = kHeldForward / kWidth;
  using Row = Fetched<kWidth, kKnown>[kSlots];
  const Norm& norm = job.norm;
  const Inputs& in = job.in;
  const std::int64_t row = job.team.index();
  const std::int64_t start = row * job.size;
  const int size = row < norm.sets ? job.size : 0;

  Row held;
  // The residual, and later the addend.
  Row second;
  fetch_row(job, in.x, start, size, held);
  if constexpr (kFused) fetch_row(job, in.residual, start, size, second);
  float mean = 0;
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position >= size) continue;
    if (kFused && in.residual.data != nullptr) {
      held[k].set(in.x, held[k].get(in.x) + second[k].get(in.x));
      write<kKnown>(job.out.sum, start + position, held[k].get(in.x));
    }
    if (!norm.is_centered()) continue;
    const Chunk<kWidth> x = held[k].get(in.x);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) mean += x[i] * job.share;
  }
  if constexpr (kFused) fetch_row(job, in.addend, start, size, second);
  Row scales;
  Row biases;
  if constexpr (kKnown != Known::nothing) {
    fetch_row(job, in.scale, 0, size, scales);
    fetch_row(job, in.bias, 0, size, biases);
  }
  if (norm.is_centered()) mean = job.team.sum(mean);

  const auto spread_in = [&](float unit) {
    Spread spread = {};
#pragma unroll
    for (int k = 0; k < kSlots; ++k) {
      if (job.position_of<kWidth>(k) >= size) continue;
      const Chunk<kWidth> x = held[k].get(in.x);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        spread.deviations += x[i] - mean;
        spread.squares += ((x[i] - mean) * unit) * ((x[i] - mean) * unit);
      }
    }
    return job.team.sum(spread);
  };
  Spread spread = spread_in(1);
  const float unit = std::isinf(spread.squares) ? Squares::kShrink : 1;
  // The teams of a warp can only sum together.
  if (__any_sync(~0U, unit != 1) != 0) spread = spread_in(unit);
  const Terms terms = forward_terms(job, mean, spread, unit);
  if (size == 0) return;
  if (job.team.member() == 0) {
    write(job.out.mean, row, std::isfinite(mean) ? mean + terms.shift : mean);
    write(job.out.rstd, row, terms.rstd);
  }

  const std::int64_t channel =
      kKnown != Known::nothing ? 0 : norm.channel_of(row * norm.lines_per_set.value());
#pragma unroll
  for (int k = 0; k < kSlots; ++k) {
    const int position = job.position_of<kWidth>(k);
    if (position >= size) continue;
    const auto parameter = [&](const Source& from, const Row& fetched, float if_absent) {
      if (kKnown == Known::nothing)
        return parameter_at<kWidth>(norm, from, channel, position, if_absent);
      return from.data == nullptr ? Chunk<kWidth>::all(if_absent) : fetched[k].get(from);
    };
    const Chunk<kWidth> scale = parameter(in.scale, scales, 1);
    const Chunk<kWidth> bias = parameter(in.bias, biases, 0);
    Chunk<kWidth> x = held[k].get(in.x);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) x[i] = (terms.normal(x[i]) * scale[i]) + bias[i];
    if constexpr (kFused) x = finished(job, x, second[k].get(in.addend));
    write<kKnown>(job.out.result, start + position, x);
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

template <int kWidth, Known kKnown>
auto kernel_for(const Job& job) {
  if (job.norm.backward) return &differentiate_rows<kWidth>;
  return job.is_fused() ? &normalize_rows<kWidth, true, kKnown>
                        : &normalize_rows<kWidth, false, kKnown>;
}

auto kernel_for(const Job& job) {
  if (!job.takes_packs()) return kernel_for<1, Known::nothing>(job);
  return pick_known(
      job.norm.parameters_by_position ? job.known(job.in.scale, job.in.bias) : Known::nothing,
      [&]<Known kKnown>() { return kernel_for<kPackSize, kKnown>(job); });
}

int held(const Norm& norm) { return norm.backward ? kHeldBackward : kHeldForward; }

Team team_for(const Norm& norm) {
  // A few rows leave the device idle, and take only as long as one thread does.
  if (!norm.backward && norm.sets <= norm.multiprocessors)
    return Team(std::min<std::int64_t>(ceil_div(norm.set_size(), kPackSize), kMostThreads));
  return Team(ceil_div(norm.set_size(), held(norm)));
}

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
  launch(kernel_for(job), blocks_for(norm, team), team.block_size(), stream,
         RowsJob{job, team, size, 1 / static_cast<float>(size)});
}

}  // namespace opweave::kernels::cuda::norms
