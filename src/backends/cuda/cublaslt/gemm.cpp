#include "backends/cuda/cublaslt/gemm.hpp"

#include <algorithm>
#include <numeric>

namespace opweave::cublaslt {
namespace {

using kernels::Loop;

/// Removes and returns the loop that ranks highest. If there is none, returns a loop of size 1.
template <class Rank>
Loop take(std::vector<Loop>& loops, Rank rank) {
  if (loops.empty()) return {};
  const auto best = std::ranges::max_element(loops, {}, rank);
  const Loop loop = *best;
  loops.erase(best);
  return loop;
}

/// Removes the loop that becomes m, n or k. One along which A, B or D is contiguous comes first,
/// because cuBLASLt needs a unit stride in each matrix. Then the longest wins.
Loop take_side(std::vector<Loop>& loops) {
  return take(loops, [](const Loop& loop) {
    return std::pair(std::ranges::count(std::span(loop.strides).first(Gemm::c), 1) > 0, loop.size);
  });
}

std::optional<Matrix> matrix_of(Gemm::Slot slot, const Loop& rows, const Loop& columns) {
  const std::int64_t leading = columns.size == 1 ? rows.size : columns.strides[slot];
  if ((rows.size > 1 && rows.strides[slot] != 1) || leading < rows.size ||
      std::max(leading, columns.size) > kLargestSize) {
    return std::nullopt;
  }
  return Matrix{rows.size, columns.size, leading};
}

/// Describes A or B, transposed if need be. A vector fits both ways, and is better aligned as one
/// long column.
std::optional<Matrix> factor_of(Gemm::Slot slot, const Loop& down, const Loop& across) {
  const std::optional<Matrix> plain = matrix_of(slot, down, across);
  std::optional<Matrix> turned = matrix_of(slot, across, down);
  if (!turned || (plain && plain->rows >= turned->rows)) return plain;
  turned->transposed = true;
  return turned;
}

}  // namespace

std::int64_t Gemm::calls() const {
  std::int64_t count = (batch + kLargestBatch - 1) / kLargestBatch;
  for (const Loop& loop : repeats) count *= loop.size;
  return count;
}

bool Gemm::suits_tensor_cores() const {
  const auto is_aligned = [&](Slot slot) { return matrices[slot].alignment >= kMaxAlignment; };
  return (matrices[a].dtype != DType::f32 || precision != Precision::f32) && is_aligned(a) &&
         is_aligned(b) && is_aligned(d);
}

std::optional<Gemm> gemm_of(cuda::LoopGroups loops, bool with_c, bool with_bias,
                            std::int64_t part_size) {
  const Loop m = take_side(loops.rows);
  const Loop n = take_side(loops.columns);
  const Loop k = take_side(loops.terms);

  Gemm gemm;
  for (Loop& loop : loops.terms) {
    loop.strides[Gemm::d] = gemm.parts * part_size;
    gemm.parts *= loop.size;
  }
  for (const auto* group : {&loops.batch, &loops.rows, &loops.columns, &loops.terms})
    gemm.repeats.insert(gemm.repeats.end(), group->begin(), group->end());
  gemm.repeats.resize(kernels::simplify(gemm.repeats).size());
  const Loop batch = take(gemm.repeats, &Loop::size);
  gemm.batch = batch.size;
  if (batch.size > kLargestSize || std::ranges::min(batch.strides) < 0) return std::nullopt;
  if (n.strides[Gemm::bias] != 0 || batch.strides[Gemm::bias] != 0) return std::nullopt;

  const std::array<std::optional<Matrix>, Gemm::slots> matrices = {
      factor_of(Gemm::a, m, k), factor_of(Gemm::b, k, n), matrix_of(Gemm::d, m, n),
      with_c ? matrix_of(Gemm::c, m, n) : Matrix(),
      with_bias ? matrix_of(Gemm::bias, m, {}) : Matrix()};
  for (int slot = 0; slot < Gemm::slots; ++slot) {
    const std::optional<Matrix>& matrix = matrices[slot];
    if (!matrix) return std::nullopt;
    gemm.matrices[slot] = *matrix;
    gemm.matrices[slot].batch_stride = batch.strides[slot];
  }
  return gemm;
}

void set_memory(Gemm& gemm, Gemm::Slot slot, DType dtype, int alignment) {
  Matrix& matrix = gemm.matrices[slot];
  std::int64_t steps = std::gcd(matrix.columns > 1 ? matrix.leading : 0, matrix.batch_stride);
  for (const Loop& loop : gemm.repeats) steps = std::gcd(steps, loop.strides[slot]);
  matrix.dtype = dtype;
  matrix.alignment = static_cast<int>(std::gcd(steps * size_of(dtype), alignment));
}

}  // namespace opweave::cublaslt
