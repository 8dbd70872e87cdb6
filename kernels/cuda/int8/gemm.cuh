#pragma once

#include "kernels/cuda/int8/gemm.hpp"
#include "kernels/cuda/threads/launch.cuh"

/// Device code that reads the factors of an Int8Gemm, and locates its sums in the result.
namespace opweave::kernels::cuda {

using FactorOffsets = Factor::Loops::Offsets;

/// A word with 1 in each byte.
inline constexpr int kOnes = 0x01010101;

/// Flipping this bit turns a u8 into the s8 that is 128 less. It is 0 for a factor of s8.
__device__ inline std::uint32_t shift_bit(const Factor& f) { return f.is_signed ? 0 : 0x80; }

__device__ inline int shifted_zero_point(const Factor& f, std::int64_t filter) {
  return static_cast<std::int8_t>(f.zero_points[filter] ^ shift_bit(f));
}

__device__ inline FactorOffsets start_of_line(const Factor& f, std::int64_t line) {
  FactorOffsets start = f.lines.offsets(line);
#pragma unroll
  for (int i = 0; i < Factor::position + Factor::kMostWindowAxes; ++i) start.of[i] += f.origin[i];
  return start;
}

/// Reads one shifted value, or four if T is a word. Padding reads as the zero point.
template <class T>
__device__ T read_shifted(const Factor& f, const FactorOffsets& line, const FactorOffsets& term) {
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
  return static_cast<T>(bits ^ (shift_bit(f) * kOnes));
}

/// Packs the next four shifted values of a line into a word. `left` values remain in the line, and
/// any bytes beyond them are zero. `term(i)` gives the offsets of value `i`.
template <class Term>
__device__ int read_word(const Factor& f, const FactorOffsets& line, std::int64_t left,
                         const Term& term) {
  if (left <= 0) return 0;
  if (f.in_words) return static_cast<int>(read_shifted<std::uint32_t>(f, line, term(0)));
  std::uint32_t word = 0;
#pragma unroll 1
  for (int i = 0; i < kBytesInWord && i < left; ++i)
    word |= std::uint32_t{read_shifted<std::uint8_t>(f, line, term(i))} << (8 * i);
  return static_cast<int>(word);
}

/// The sum of (a - a0) * (b - b0), where a0 and b0 are the zero points, from the sums of a * b, of
/// a and of b. It wraps around on overflow.
__device__ inline std::uint32_t apply_zero_points(const Int8Gemm& p, std::int64_t filter,
                                                  std::uint32_t of_products, std::uint32_t of_row,
                                                  std::uint32_t of_column) {
  const std::uint32_t a0 = shifted_zero_point(p.factors[Int8Gemm::left], 0);
  const std::uint32_t b0 = shifted_zero_point(p.factors[Int8Gemm::right], filter);
  return of_products - (a0 * of_column) -
         (b0 * (of_row - (static_cast<std::uint32_t>(p.terms()) * a0)));
}

/// A row of one matrix, and where its sums go.
struct GemmRow {
  /// Row number `index`, counting the rows of all matrices in the result's order.
  __device__ static GemmRow number(const Int8Gemm& p, std::int64_t index) {
    const std::int64_t inner =
        (p.grouped ? p.matrices : p.factors[Int8Gemm::left].lines_in_matrix).split(index);
    return p.grouped ? GemmRow{inner, index} : GemmRow{index, inner};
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
