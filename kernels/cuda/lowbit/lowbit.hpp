#pragma once

#include "kernels/common/lowbit.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// The operators on low-bit weights. Every array is row-major.
namespace opweave::kernels::cuda {

/// An array of f32, f16 or bf16, or of any type if it holds indices or zero points. Its data is
/// null if it is absent.
struct TypedData {
  const void* data = nullptr;
  Element element = Element::f32;
};

struct TypedResult {
  void* data = nullptr;
  Element element = Element::f32;
  bool accumulate = false;
};

struct LowBitArrays {
  LowBitFormat format;
  const std::uint8_t* codes;
  TypedData scales;
  TypedData zero_points;
};

/// Writes the values that `x` [rows, depth] has once it is rounded to int8.
void round_activations(const LowBitFormat& format, const TypedData& x, std::int64_t rows,
                       float* rounded, StreamHandle stream);

/// `x` [rows, depth] times the transpose of the weights, plus the bias.
void multiply_lowbit(const TypedData& x, std::int64_t rows, const LowBitArrays& weights,
                     const TypedData& bias, const TypedResult& result, StreamHandle stream);

/// The weights' rows at `count` indices. An index that is out of range writes nothing.
void embed_lowbit(const LowBitArrays& weights, const TypedData& indices, std::int64_t count,
                  const TypedResult& result, StreamHandle stream);

/// Each of the three results may be null. The scales have the type of `x`.
void quantize_lowbit(const LowBitFormat& format, bool symmetric, const TypedData& x,
                     std::uint8_t* codes, void* scales, std::uint8_t* zero_points,
                     StreamHandle stream);

}  // namespace opweave::kernels::cuda
