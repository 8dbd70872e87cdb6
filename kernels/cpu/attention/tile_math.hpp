#pragma once

#include <cstdint>

/// The vector arithmetic on attention's tiles of floats.
namespace opweave::kernels::attention {

/// The matmuls read and write whole vectors, so rows are padded to the widest one.
inline constexpr std::int64_t kPadding = 16;

constexpr std::int64_t padded(std::int64_t count) {
  return (count + kPadding - 1) / kPadding * kPadding;
}

/// Contiguous rows, `stride` floats apart.
struct Tile {
  float* data = nullptr;
  std::int64_t stride = 0;

  float* operator[](std::int64_t row) const { return data + (row * stride); }
};

/// A matmul's left operand, which is read one value at a time and so has any strides.
struct Factors {
  Factors(Tile tile) : data(tile.data), row_stride(tile.stride) {}
  static Factors transposed(Tile tile) { return {tile.data, 1, tile.stride}; }

  const float* data;
  std::int64_t row_stride;
  std::int64_t column_stride = 1;

 private:
  Factors(const float* values, std::int64_t down, std::int64_t across)
      : data(values), row_stride(down), column_stride(across) {}
};

/// The range of indices that the band of visible scores leaves to one row. Neither end decreases
/// from one row to the next.
struct Span {
  std::int64_t size() const { return end - begin; }

  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Covers exactly the spans of `height` rows from `first` on, with calls of `visit(row, rows,
/// span)`: one for what all those rows have in common, and others for single rows. A span may be
/// empty.
template <class Visit>
void for_each_rectangle(const Span* spans, std::int64_t first, std::int64_t height,
                        const Visit& visit) {
  const std::int64_t last = first + height - 1;
  const Span common{spans[last].begin, spans[first].end};
  const bool shared = common.begin < common.end;
  if (shared) visit(first, height, common);
  for (std::int64_t row = first; row <= last; ++row) {
    visit(row, 1, Span{spans[row].begin, shared ? common.begin : spans[row].end});
    if (shared) visit(row, 1, Span{common.end, spans[row].end});
  }
}

/// `c = a b`. Row `i` of `c` gets at least the columns in `columns[i]`.
void multiply(Factors a, Tile b, Tile c, std::int64_t rows, std::int64_t depth,
              const Span* columns);

/// `c += a b`. Row `i` sums over exactly `depths[i]`, so a NaN outside it has no effect.
void accumulate(Factors a, Tile b, Tile c, std::int64_t rows, std::int64_t columns,
                const Span* depths);

/// Both sizes are multiples of kPadding.
void transpose(Tile from, std::int64_t rows, std::int64_t columns, Tile to);

/// Scales dot products and adds the mask, if there is one, in which a bool is 0 or 1. Returns the
/// largest score, which may overlook a NaN.
float finish_scores(float* scores, std::int64_t count, float scale, const float* mask,
                    bool bool_mask);

/// Turns dot products into `cap * tanh(scale * product / cap)`.
void cap_scores(float* scores, std::int64_t count, float scale, float cap);

/// Turns scores into `exp(score - shift)`, and gives their sum. A shift of -inf counts as 0.
float exponentiate(float* scores, std::int64_t count, float shift);

/// Gives whether every element was finite beforehand.
bool scale_row(float* row, std::int64_t count, float factor);

float dot(const float* a, const float* b, std::int64_t count);

}  // namespace opweave::kernels::attention
