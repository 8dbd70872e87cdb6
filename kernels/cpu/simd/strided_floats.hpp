#pragma once

#include "kernels/cpu/simd/rows.hpp"

namespace opweave::kernels {

/// Lets a kernel treat an operand's rows as contiguous floats. Rows that already are such floats
/// are used where they lie, and others pass through the kernel's buffer.
class StridedFloats {
 public:
  StridedFloats() = default;
  /// `stride` is in bytes.
  StridedFloats(Element element, std::int64_t stride, bool accumulate = false)
      : load_(row_loader(element, Domain::f32)),
        store_(row_storer(element, Domain::f32, accumulate)),
        stride_(stride),
        direct_(element == Element::f32 && stride == sizeof(float) && !accumulate) {}

  std::int64_t stride() const { return stride_; }
  bool is_direct() const { return direct_; }

  void load(const std::byte* from, std::int64_t count, float* to) const {
    load_(from, stride_, count, to);
  }
  void store(const float* from, std::int64_t count, std::byte* to) const {
    store_(from, count, to, stride_);
  }

  const float* read(const std::byte* from, std::int64_t count, float* buffer) const {
    if (direct_) return reinterpret_cast<const float*>(from);
    load(from, count, buffer);
    return buffer;
  }

  /// Where to compute the values for `to`. Pass them to `commit` afterwards.
  float* target(std::byte* to, float* buffer) const {
    return direct_ ? reinterpret_cast<float*>(to) : buffer;
  }
  void commit(const float* values, std::int64_t count, std::byte* to) const {
    if (!direct_) store(values, count, to);
  }

 private:
  LoadRow load_ = nullptr;
  StoreRow store_ = nullptr;
  std::int64_t stride_ = 0;
  bool direct_ = false;
};

}  // namespace opweave::kernels
