#pragma once

#include <cmath>

#include "kernels/common/recurrent.hpp"
#include "kernels/cuda/attention/attention.hpp"
#include "kernels/cuda/simd/packs.cuh"
#include "kernels/cuda/threads/launch.cuh"

/// How a block of any attention kernel reaches its group's operands, and the rules for one score.
namespace opweave::kernels::cuda::attention {

using Role = Attention::Role;

inline constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// Four floats, aligned so that one 16-byte access to shared memory moves them.
struct alignas(16) Float4 {
  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  float values[4];
};

/// `exp(score - shift)`, which is 0 for a hidden score even if the shift is -inf too.
__device__ inline float weight_of(float score, float shift) {
  return expf(score - (shift == kHidden ? 0 : shift));
}

/// The form of a weight that multiplies the values. A NaN becomes 0 here, so that it reaches only
/// the row's sum of weights, from which the normalizer decides the row's result.
__device__ inline float weight_for_values(float weight, const AttentionRules& rules) {
  return fmaxf(weight, 0) * rules.headroom;
}

/// Decodes one coordinate from a block index: returns `number % base`, and leaves the quotient.
__device__ inline std::int64_t take_digit(unsigned& number, std::int64_t base) {
  const unsigned digit = number % static_cast<unsigned>(base);
  number /= static_cast<unsigned>(base);
  return digit;
}

/// `count`, clamped to the range from 0 to `most`.
__device__ inline int within(std::int64_t count, int most) {
  return static_cast<int>(std::clamp<std::int64_t>(count, 0, most));
}

/// A pack whose load may still be in flight.
struct Fetched {
  __device__ Pack get() const { return unpack(bits, element); }

  PackBits bits = {};
  Element element = Element::f32;
};

/// One row of an operand. Finding it takes a division, so kernels do that once for many columns.
struct Line {
  /// Does nothing outside the matrix, or if the operand is skipped.
  __device__ void store(std::int64_t column, float value) const {
    if (first != nullptr && column < operand->columns) {
      store_float(first + (column * operand->column_stride), operand->element, 0, value,
                  operand->accumulate);
    }
  }

  /// For a row of the mask: what it adds to a key's score.
  __device__ float bias(std::int64_t key) const {
    if (first == nullptr) return 0;
    const std::byte* const entry = first + (key * operand->column_stride);
    if (operand->element != Element::boolean) return load_float(entry, operand->element, 0);
    return *entry != std::byte{0} ? 0 : kHidden;
  }

  /// For a row of the mask: a key's masked score, from its dot product with the scaled query. Every
  /// kernel must get the same bits, so the multiply-add is spelled out.
  __device__ float score(float product, std::int64_t key, const AttentionRules& rules) const {
    if (rules.selective && Line{operand, first + rules.selection_offset}.bias(key) == 0)
      product = 0;
    if (rules.soft_cap != 0) {
      return fmaf(rules.soft_cap, tanhf(rules.product_scale * product / rules.soft_cap), bias(key));
    }
    return fmaf(rules.product_scale, product, bias(key));
  }

  const Attention::Operand* operand;
  /// Null if there is no such operand or row.
  std::byte* first;
};

/// Addresses the operands of one group (see Attention).
class Group {
 public:
  /// All threads of a block must construct it together, because it has barriers. A block can use
  /// only one Group at a time, because the offsets and the band are in shared memory.
  __device__ Group(const Attention& attention, std::int64_t number)
      : a_(attention), number_(number) {
    __syncthreads();
    if (threadIdx.x < Role::kRoles) {
      std::int64_t start = 0;
      for (int axis = 0; axis < Attention::kGroupAxes; ++axis)
        start += a_.group_shape[axis].split(number) * a_.operands[threadIdx.x].group_strides[axis];
      starts()[threadIdx.x] = start;
      if (threadIdx.x == Role::kLengths) shared_band() = a_.band.shortened_to(length_at(start));
    }
    __syncthreads();
  }

  __device__ const Attention& attention() const { return a_; }
  __device__ std::int64_t number() const { return number_; }

  __device__ const AttentionBand& band() const { return shared_band(); }

  /// The keys that a row sees, and the rows that see a key. Each range excludes its end.
  __device__ std::int64_t first_key(std::int64_t row) const {
    return band().first_key(query_of(row));
  }
  __device__ std::int64_t end_key(std::int64_t row) const { return band().end_key(query_of(row)); }
  __device__ std::int64_t first_row(std::int64_t key) const {
    return band().first_query(key) * heads();
  }
  __device__ std::int64_t end_row(std::int64_t key) const {
    return band().end_query(key) * heads();
  }

  __device__ std::int64_t offset(Role role, std::int64_t row, std::int64_t column) const {
    const Attention::Operand& operand = a_.operands[role];
    const std::int64_t head = operand.heads.split(row);
    return starts()[role] + (head * operand.head_stride) + (row * operand.row_stride) +
           (column * operand.column_stride);
  }

  __device__ std::byte* at(Role role, std::int64_t row, std::int64_t column = 0) const {
    return a_.operands[role].data + offset(role, row, column);
  }

  __device__ float load(Role role, std::int64_t row) const {
    return load_float(at(role, row), a_.operands[role].element, 0);
  }

  __device__ Line line(Role role, std::int64_t row) const {
    const Attention::Operand& operand = a_.operands[role];
    return {&operand, operand.data != nullptr && row < operand.rows ? at(role, row) : nullptr};
  }

  /// Starts loading eight elements of a row, whatever its strides. Those outside the matrix are 0,
  /// and so are keys and values past the length.
  __device__ Fetched fetch_pack(Role role, std::int64_t row, std::int64_t column) const {
    const Attention::Operand& operand = a_.operands[role];
    const bool per_key = role == Role::kKey || role == Role::kValue;
    if (row >= (per_key ? band().length : operand.rows) || column >= operand.columns) return {};
    const std::byte* const first = at(role, row, column);
    const int count = within(operand.columns - column, kPackSize);
    if (count == kPackSize && operand.column_stride == size_of(operand.element) &&
        reinterpret_cast<std::uintptr_t>(first) % kPackAlignment == 0) {
      return {fetch(first, operand.element), operand.element};
    }
    Pack pack = {};
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (i < count) pack[i] = load_float(first + (i * operand.column_stride), operand.element, 0);
    }
    return {same_bits<PackBits>(pack), Element::f32};
  }

  __device__ float dropout(std::int64_t row, std::int64_t key) const {
    if (!a_.dropout.given.drops_any()) return 1;
    return a_.dropout.load().factor(offset(Role::kPositions, row, key));
  }

 private:
  __device__ std::int64_t heads() const { return a_.operands[Role::kQuery].heads.value(); }
  __device__ std::int64_t query_of(std::int64_t row) const {
    a_.operands[Role::kQuery].heads.split(row);
    return row;
  }

  /// A length that is out of range counts as 0. A mask's gradient has blocks even without any
  /// group, and there may then be no length to read.
  __device__ std::int64_t length_at(std::int64_t start) const {
    const Attention::Operand& lengths = a_.operands[Role::kLengths];
    if (lengths.data == nullptr || a_.groups == 0) return a_.keys();
    return SequenceLengths{lengths.data + start, lengths.element, a_.keys()}[0];
  }

  __device__ static AttentionBand& shared_band() {
    __shared__ AttentionBand band;
    return band;
  }

  /// Each operand's offset for this group. Shared memory spares two registers for each operand.
  __device__ static std::int64_t* starts() {
    __shared__ std::int64_t offsets[Role::kRoles];
    return offsets;
  }

  const Attention& a_;
  std::int64_t number_;
};

}  // namespace opweave::kernels::cuda::attention
