// The kernels of a reduction, for any fold. They read x once, in the order of its memory: by rows
// if the innermost loop is reduced and by columns if it is kept (see threads/teams.hpp). A thread
// has two chunks in flight. Where blocks share a result, a second kernel merges their totals.
//
// A fold is a plain struct, the total of some elements, with:
//   Value                   the type that elements are read as
//   none()                  the total of no elements
//   of(x, position, job)    the total of one
//   merge(a, b)             the total of both
//   finish(result)          writes the result

#pragma once

#include <cmath>

#include "kernels/cuda/reduce/reduce.hpp"
#include "kernels/cuda/simd/partial_packs.cuh"
#include "kernels/cuda/threads/teams.cuh"

namespace opweave::kernels::cuda::reductions {

using teams::kChunkSize, teams::Chunks, teams::ThreadSlot, teams::Tiling;

inline constexpr std::int64_t kMostFoldBytes = 16;

struct Job : Reduction, Buffers {
  /// Reverses the comparison, so that the fold of `max` computes `min`, and that of `any`, `all`.
  bool inverted;
  /// The tiling of the second kernel, which merges the parts of each result.
  Tiling merging;
};

/// One element of the output.
struct Result {
  template <class T>
  __device__ void put(T value) const {
    store(job.out, job.output, out, value, job.accumulate);
  }

  const Job& job;
  std::int64_t out;
  std::int64_t grad;
};

template <class Fold>
struct Merge {
  __device__ Fold operator()(const Fold& a, const Fold& b) const { return Fold::merge(a, b); }
};

/// The workspace entry for one part's total of result number `index`, if results are split.
template <class Fold>
__device__ Fold& partial_total(const Job& job, std::int64_t index, std::int64_t part) {
  static_assert(sizeof(Fold) <= kMostFoldBytes);
  return static_cast<Fold*>(job.workspace)[(index * job.walk.tiling.parts) + part];
}

/// Calls `add(chunk, values)` for each of the thread's steps, where `locate(step)` gives the chunk.
template <class T, class Locate, class Add>
__device__ void for_each_chunk(const Job& job, const ThreadSlot& slot, const Locate& locate,
                               const Add& add) {
  constexpr int kInFlight = sizeof(T) == 4 ? 2 : 1;
  const std::int64_t members = job.walk.tiling.members;
  for (std::int64_t step = slot.begin + slot.member; step < slot.end; step += kInFlight * members) {
    ChunkNest::Chunk chunks[kInFlight] = {};
    typename Chunks<T>::Bits bits[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (step + (i * members) >= slot.end) continue;
      chunks[i] = locate(step + (i * members));
      bits[i] = Chunks<T>::fetch(
          job.x, job.input, {chunks[i].offsets[kX], job.walk.chunks.strides[kX], chunks[i].count});
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (chunks[i].count > 0) add(chunks[i], Chunks<T>::unpack(bits[i], job.input));
    }
  }
}

template <class Fold>
__global__ void __launch_bounds__(kBlockSize) fold_rows(const __grid_constant__ Job job) {
  const Walk& walk = job.walk;
  const ThreadSlot slot(walk.tiling);
  const auto result = walk.results.offsets(slot.unit);
  Fold total = Fold::none();
  for_each_chunk<typename Fold::Value>(
      job, slot, [&](std::int64_t step) { return walk.chunks.chunk(step, result[kX]); },
      [&](const ChunkNest::Chunk& chunk, const auto& values) {
        // Each chunk is reduced on its own first, which keeps the chain of roundings short.
        std::int64_t position = chunk.offsets[kPosition];
        Fold own = Fold::of(values[0], position, job);
#pragma unroll
        for (int j = 1; j < kChunkSize; ++j) {
          position += walk.chunks.strides[kPosition];
          if (j < chunk.count) own = Fold::merge(own, Fold::of(values[j], position, job));
        }
        total = Fold::merge(total, own);
      });
  total = combine_row(walk.tiling, total, Merge<Fold>());
  if (!slot.works || slot.member != 0) return;
  if (walk.tiling.parts > 1) {
    partial_total<Fold>(job, slot.unit, slot.part) = total;
  } else {
    total.finish({job, result[kOut], result[kGrad]});
  }
}

template <class Fold>
__global__ void __launch_bounds__(kBlockSize) fold_columns(const __grid_constant__ Job job) {
  const Walk& walk = job.walk;
  const ThreadSlot slot(walk.tiling);
  const ChunkNest::Chunk top = walk.chunks.chunk(slot.unit);
  Fold own[kChunkSize];
#pragma unroll
  for (Fold& total : own) total = Fold::none();
  for_each_chunk<typename Fold::Value>(
      job, slot,
      [&](std::int64_t step) {
        ChunkNest::Chunk chunk = {walk.terms.offsets(step), 0, top.count};
        chunk.offsets.of[kX] += top.offsets[kX];
        return chunk;
      },
      [&](const ChunkNest::Chunk& chunk, const auto& values) {
#pragma unroll
        for (int j = 0; j < kChunkSize; ++j)
          own[j] = Fold::merge(own[j], Fold::of(values[j], chunk.offsets[kPosition], job));
      });
  const Fold* const totals = combine_columns(walk.tiling, own, Merge<Fold>());

  // Adjacent threads write adjacent results.
  for (int i = static_cast<int>(threadIdx.x); i < walk.tiling.teams * kChunkSize; i += kBlockSize) {
    const std::int64_t unit = slot.first_unit + (i / kChunkSize);
    if (unit >= walk.tiling.units) return;
    const int j = i % kChunkSize;
    const auto [offsets, index, count] = walk.chunks.chunk(unit);
    if (j >= count) continue;
    if (walk.tiling.parts > 1) {
      partial_total<Fold>(job, index + j, slot.part) = totals[i];
    } else {
      totals[i].finish({job, offsets[kOut] + (j * walk.chunks.strides[kOut]),
                        offsets[kGrad] + (j * walk.chunks.strides[kGrad])});
    }
  }
}

template <class Fold>
__global__ void __launch_bounds__(kBlockSize) merge_parts(const __grid_constant__ Job job) {
  const ThreadSlot slot(job.merging);
  Fold total = Fold::none();
  for (std::int64_t part = slot.member; part < slot.end; part += job.merging.members)
    total = Fold::merge(total, partial_total<Fold>(job, slot.unit, part));
  total = combine_row(job.merging, total, Merge<Fold>());
  if (!slot.works || slot.member != 0) return;
  const auto result = job.walk.results.offsets(slot.unit);
  total.finish({job, result[kOut], result[kGrad]});
}

template <class Fold>
void run(const Job& job, StreamHandle stream) {
  const Tiling& tiling = job.walk.tiling;
  cuda::launch(tiling.rows ? fold_rows<Fold> : fold_columns<Fold>, tiling.blocks(),
               tiling.threads(), stream, job);
  if (tiling.parts > 1)
    cuda::launch(merge_parts<Fold>, job.merging.blocks(), job.merging.threads(), stream, job);
}

/// Floats and bools are read as floats, and integers as std::int64_t.
template <template <class> class Fold>
void run_in_domain(const Job& job, StreamHandle stream) {
  has_packs(job.input) ? run<Fold<float>>(job, stream) : run<Fold<std::int64_t>>(job, stream);
}

// Each family of folds has a file of its own, so that they compile in parallel.

void run_arithmetic(const Job& job, StreamHandle stream);
void run_comparison(const Job& job, StreamHandle stream);
void run_gradient(const Job& job, StreamHandle stream);

/// Reverses the order of values if the job is inverted.
template <class T>
__device__ T oriented(T x, const Job& job) {
  if constexpr (std::is_integral_v<T>) {
    return job.inverted ? ~x : x;
  } else {
    return job.inverted ? -x : x;
  }
}

/// Whether `a` is the better maximum. NaN beats every number.
template <class T>
__device__ bool beats(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return a > b;
  } else {
    return !(a <= b) && !std::isnan(b);
  }
}

template <class T>
inline constexpr T kLeast =
    std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : -std::numeric_limits<T>::infinity();

}  // namespace opweave::kernels::cuda::reductions
