// The kernels of a reduction, for any fold. They read x once, in the order of its memory: by rows
// if the innermost loop is reduced and by columns if it is kept (see teams.hpp). A thread has two
// pieces in flight. Where blocks share a result, a second kernel merges their totals.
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

using teams::kPieceSize, teams::Pieces, teams::Seat, teams::Tiling;

inline constexpr std::int64_t kMostFoldBytes = 16;

struct Job : Reduction, Buffers {
  /// The fold of the maximum gives the minimum, and that of `any` gives `all`.
  bool inverted;
  /// For merging the parts of each result.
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

/// Where a block's total of result number `index` goes if the result has other parts.
template <class Fold>
__device__ Fold& partial_total(const Job& job, std::int64_t index, std::int64_t part) {
  static_assert(sizeof(Fold) <= kMostFoldBytes);
  return static_cast<Fold*>(job.workspace)[(index * job.walk.tiling.parts) + part];
}

/// Calls `add(piece, values)` for each of the thread's steps, where `locate(step)` gives the piece.
template <class T, class Locate, class Add>
__device__ void for_each_piece(const Job& job, const Seat& seat, const Locate& locate,
                               const Add& add) {
  constexpr int kInFlight = sizeof(T) == 4 ? 2 : 1;
  const std::int64_t members = job.walk.tiling.members;
  for (std::int64_t step = seat.begin + seat.member; step < seat.end; step += kInFlight * members) {
    PieceNest::Piece pieces[kInFlight] = {};
    typename Pieces<T>::Bits bits[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (step + (i * members) >= seat.end) continue;
      pieces[i] = locate(step + (i * members));
      bits[i] = Pieces<T>::fetch(
          job.x, job.input, {pieces[i].offsets[kX], job.walk.pieces.strides[kX], pieces[i].count});
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (pieces[i].count > 0) add(pieces[i], Pieces<T>::unpack(bits[i], job.input));
    }
  }
}

template <class Fold>
__global__ void __launch_bounds__(kBlockSize) fold_rows(const __grid_constant__ Job job) {
  const Walk& walk = job.walk;
  const Seat seat(walk.tiling);
  const auto result = walk.results.offsets(seat.unit);
  Fold total = Fold::none();
  for_each_piece<typename Fold::Value>(
      job, seat, [&](std::int64_t step) { return walk.pieces.piece(step, result[kX]); },
      [&](const PieceNest::Piece& piece, const auto& values) {
        // A piece has a total of its own, which keeps the chain of roundings short.
        std::int64_t position = piece.offsets[kPosition];
        Fold own = Fold::of(values[0], position, job);
#pragma unroll
        for (int j = 1; j < kPieceSize; ++j) {
          position += walk.pieces.strides[kPosition];
          if (j < piece.count) own = Fold::merge(own, Fold::of(values[j], position, job));
        }
        total = Fold::merge(total, own);
      });
  total = combine_row(walk.tiling, total, Merge<Fold>());
  if (!seat.works || seat.member != 0) return;
  if (walk.tiling.parts > 1) {
    partial_total<Fold>(job, seat.unit, seat.part) = total;
  } else {
    total.finish({job, result[kOut], result[kGrad]});
  }
}

template <class Fold>
__global__ void __launch_bounds__(kBlockSize) fold_columns(const __grid_constant__ Job job) {
  const Walk& walk = job.walk;
  const Seat seat(walk.tiling);
  const PieceNest::Piece top = walk.pieces.piece(seat.unit);
  Fold own[kPieceSize];
#pragma unroll
  for (Fold& total : own) total = Fold::none();
  for_each_piece<typename Fold::Value>(
      job, seat,
      [&](std::int64_t step) {
        PieceNest::Piece piece = {walk.terms.offsets(step), 0, top.count};
        piece.offsets.of[kX] += top.offsets[kX];
        return piece;
      },
      [&](const PieceNest::Piece& piece, const auto& values) {
#pragma unroll
        for (int j = 0; j < kPieceSize; ++j)
          own[j] = Fold::merge(own[j], Fold::of(values[j], piece.offsets[kPosition], job));
      });
  const Fold* const totals = combine_columns(walk.tiling, own, Merge<Fold>());

  // Adjacent threads write adjacent results.
  for (int i = static_cast<int>(threadIdx.x); i < walk.tiling.teams * kPieceSize; i += kBlockSize) {
    const std::int64_t unit = seat.first_unit + (i / kPieceSize);
    if (unit >= walk.tiling.units) return;
    const int j = i % kPieceSize;
    const auto [offsets, index, count] = walk.pieces.piece(unit);
    if (j >= count) continue;
    if (walk.tiling.parts > 1) {
      partial_total<Fold>(job, index + j, seat.part) = totals[i];
    } else {
      totals[i].finish({job, offsets[kOut] + (j * walk.pieces.strides[kOut]),
                        offsets[kGrad] + (j * walk.pieces.strides[kGrad])});
    }
  }
}

template <class Fold>
__global__ void __launch_bounds__(kBlockSize) merge_parts(const __grid_constant__ Job job) {
  const Seat seat(job.merging);
  Fold total = Fold::none();
  for (std::int64_t part = seat.member; part < seat.end; part += job.merging.members)
    total = Fold::merge(total, partial_total<Fold>(job, seat.unit, part));
  total = combine_row(job.merging, total, Merge<Fold>());
  if (!seat.works || seat.member != 0) return;
  const auto result = job.walk.results.offsets(seat.unit);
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

// Each family of folds has a file of its own, so that they compile side by side.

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
