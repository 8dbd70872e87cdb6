#pragma once

#include "kernels/cpu/simd/rows.hpp"

/// Dense f32, f16 or bf16 operands, read and written as floats. Offsets count elements.
namespace opweave::kernels::norms {

struct Source {
  /// Null if the operand is absent.
  const void* data = nullptr;
  Element element = Element::f32;

  void read(std::int64_t offset, std::int64_t count, float* values) const {
    const std::int64_t size = size_of(element);
    row_loader(element, Domain::f32)(static_cast<const std::byte*>(data) + (offset * size), size,
                                     count, values);
  }

  /// The operand's own memory if it holds floats, otherwise `buffer`. Null if it is absent.
  const float* floats(std::int64_t offset, std::int64_t count, float* buffer) const {
    if (data == nullptr) return nullptr;
    if (element == Element::f32) return static_cast<const float*>(data) + offset;
    read(offset, count, buffer);
    return buffer;
  }
};

struct Destination {
  /// Null if the output is skipped.
  void* data = nullptr;
  Element element = Element::f32;
  bool accumulate = false;

  /// Takes floats or doubles.
  template <class T>
  void write(std::int64_t offset, std::int64_t count, const T* values) const {
    if (data == nullptr) return;
    const std::int64_t size = size_of(element);
    row_storer(element, std::is_same_v<T, float> ? Domain::f32 : Domain::f64, accumulate)(
        values, count, static_cast<std::byte*>(data) + (offset * size), size);
  }

  /// Calls `compute(values)`, on the operand's own memory if it can, otherwise on `buffer`.
  template <class Compute>
  void fill(std::int64_t offset, std::int64_t count, float* buffer, const Compute& compute) const {
    if (element == Element::f32 && !accumulate) return compute(static_cast<float*>(data) + offset);
    compute(buffer);
    write(offset, count, buffer);
  }
};

}  // namespace opweave::kernels::norms
