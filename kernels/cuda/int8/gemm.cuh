#pragma once

#include "kernels/cuda/int8/gemm.hpp"
#include "kernels/cuda/threads/launch.cuh"

/// Reading the factors of an Int8Gemm, and finding the places of its sums.
namespace opweave::kernels::cuda {

using FactorOffsets = Factor::Loops::Offsets;

/// A word with 1 in each byte.
inline constexpr int kOnes = 0x01010101;

/// Flipping this bit of a value moves it.
__device__ inline std::uint32_t moving_bit(const Factor& f) { return f.is_signed ? 0 : 0x80; }

__device__ inline int moved_zero_point(const Factor& f, std::int64_t filter) {
  return static_cast<std::int8_t>(f.zero_points[filter] ^ moving_bit(f));
}

__device__ inline FactorOffsets start_of_line(const Factor& f, std::int64_t line) {
  FactorOffsets start = f.lines.offsets(line);
#pragma unroll
  for (int i = 0; i < Factor::position + Factor::kMostWindowAxes; ++i) start.of[i] += f.origin[i];
  return start;
}

/// The moved values in the bytes of a T.
template <class T>
__device__ T read_moved(const Factor& f, const FactorOffsets& line, const FactorOffsets& term) {
  bool inside = true;
#pragma unroll
  for (int axis = 0; axis < Factor::kMostWindowAxes; ++axis) {
    if (axis >= f.window_axes) break;
    const std::int64_t position = line[Factor::position + axis] + term[Factor::position + axis];
    inside = inside && position >= 0 && position < f.window_sizes[axis];
  }
  const std::uint32_t bits =
      inside ? *reinterpret_cast<const T*>(f.values + (line[Factor::offset] + term[Factor::offset]))
             : std::uint32_t{f.zero_points[0]} * kOnes;
  return static_cast<T>(bits ^ (moving_bit(f) * kOnes));
}

/// The next four moved values of a line that has `left` more, and zeros after its end. `term(i)`
/// gives the offsets of each.
template <class Term>
__device__ int read_word(const Factor& f, const FactorOffsets& line, std::int64_t left,
                         const Term& term) {
  if (left <= 0) return 0;
  if (f.in_words) return static_cast<int>(read_moved<std::uint32_t>(f, line, term(0)));
  std::uint32_t word = 0;
#pragma unroll 1
  for (int i = 0; i < kBytesInWord && i < left; ++i)
    word |= std::uint32_t{read_moved<std::uint8_t>(f, line, term(i))} << (8 * i);
  return static_cast<int>(word);
}

/// The sum of (a - a0) * (b - b0), from those of a * b, of a and of b. It wraps around.
__device__ inline std::uint32_t centered(const Int8Gemm& p, std::int64_t filter,
                                         std::uint32_t of_products, std::uint32_t of_row,
                                         std::uint32_t of_column) {
  const std::uint32_t a0 = moved_zero_point(p.factors[Int8Gemm::left], 0);
  const std::uint32_t b0 = moved_zero_point(p.factors[Int8Gemm::right], filter);
  return of_products - (a0 * of_column) -
         (b0 * (of_row - (static_cast<std::uint32_t>(p.terms()) * a0)));
}

/// A row of one matrix, and where its sums go.
struct ProductRow {
  /// Rows are numbered as the result has them.
  __device__ static ProductRow number(const Int8Gemm& p, std::int64_t index) {
    const std::int64_t inner =
        (p.grouped ? p.matrices : p.factors[Int8Gemm::left].lines_in_matrix).split(index);
    return p.grouped ? ProductRow{inner, index} : ProductRow{index, inner};
  }

  __device__ std::int64_t result_line(const Int8Gemm& p) const {
    return p.grouped ? row : (matrix * p.rows()) + row;
  }
  __device__ std::int64_t first_filter(const Int8Gemm& p) const {
    return p.grouped ? matrix * p.columns() : 0;
  }

  std::int64_t matrix;
  std::int64_t row;
};

}  // namespace opweave::kernels::cuda
