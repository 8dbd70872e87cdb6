#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/device.hpp"
#include "opweave/dims.hpp"
#include "opweave/dtype.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// One axis cut into blocks whose elements are adjacent in memory. Index `i` on that axis lies at
/// `(i / size) * stride + i % size`. The last block is padded with zeros.
struct Block {
  int axis = 0;
  std::int64_t size = 1;  ///< A power of two; 1 means that no axis is blocked.

  friend bool operator==(const Block&, const Block&) = default;
};

/// A layout that only its backend can read, such as packed convolution weights.
struct OpaqueLayout {
  std::string name;      ///< For people, such as "ABcd8b8a".
  std::string identity;  ///< Equal for two layouts only if they place every element alike.
  std::int64_t bytes = 0;
  /// The layout holds a transform of the elements, such as Winograd's, from which they cannot be
  /// recovered.
  bool is_transform = false;
};

/// A backend's own form of a descriptor, such as a `dnnl::memory::desc`.
class NativeDescriptor {
 public:
  virtual ~NativeDescriptor() = default;
};

/// Byte offsets from an array's data handle. `begin` is negative under negative strides.
struct ByteRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

class Descriptor;
bool operator==(const Descriptor& a, const Descriptor& b);

/// An element type, a logical shape and a layout. Immutable, cheap to copy and safe to share
/// between threads. Construction checks that every size and offset fits in 64 bits.
class Descriptor {
 public:
  /// Describes nothing: an absent operand.
  Descriptor() = default;
  /// Row-major.
  Descriptor(DType dtype, const Shape& shape);
  /// `layout` is "row_major", "channels_last" or a oneDNN tag with at most one block:
  /// "nchw", "nhwc", "nChw16c", "hwio", "acdb".
  Descriptor(DType dtype, const Shape& shape, std::string_view layout);

  /// Strides count elements, and may be zero or negative.
  static Descriptor strided(DType dtype, const Shape& shape, const Dims& strides, Block block = {});
  /// No gaps, with the axes in `order` from the outermost to the innermost.
  static Descriptor dense(DType dtype, const Shape& shape, const Dims& order, Block block = {});
  /// For backends: `native` is the only way to read the layout.
  static Descriptor opaque(DType dtype, const Shape& shape, OpaqueLayout layout, DeviceType owner,
                           std::unique_ptr<NativeDescriptor> native);

  explicit operator bool() const { return data_ != nullptr; }

  DType dtype() const { return data_->dtype; }
  const Shape& shape() const { return data_->shape; }
  int rank() const { return data_->shape.size(); }
  /// The number of elements, without padding.
  std::int64_t size() const { return data_->size; }
  /// Empty for an opaque layout.
  const Dims& strides() const { return data_->strides; }
  Block block() const { return data_->block; }
  /// From the first byte that the layout addresses to the last, padding included.
  ByteRange extent() const { return data_->extent; }

  bool is_strided() const { return !is_blocked() && !is_opaque(); }
  bool is_blocked() const { return data_->block.size > 1; }
  bool is_opaque() const { return data_->opaque != nullptr; }
  /// Null unless the layout is opaque.
  const OpaqueLayout* opaque_layout() const { return data_->opaque.get(); }
  bool is_padded() const { return is_blocked() && shape()[block().axis] % block().size != 0; }
  /// Elements and padding fill the extent exactly once, with positive strides.
  bool is_dense() const;
  bool is_row_major() const;
  /// Axis 1 is innermost and the others are in order. Small shapes can also be row-major.
  bool is_channels_last() const;

  /// The layout's tag if it is dense ("nhwc", "nChw16c"), otherwise "strided" or "blocked".
  std::string layout() const;
  /// An element's offset from the data handle, in elements. Not for opaque layouts.
  std::int64_t offset_of(const Dims& index) const;

  /// A dense descriptor with this one's axis order and block, for a shape of the same rank.
  /// An opaque layout gives a row-major one.
  Descriptor like(DType dtype, const Shape& shape) const;
  /// As `like`, but always strided: a blocked axis becomes the innermost.
  Descriptor strided_like(DType dtype, const Shape& shape) const;

  /// Whether both have the same dtype and shape and put every element at the same bytes.
  /// Strides of size-1 axes do not count.
  bool matches(const Descriptor& other) const;

  std::uint64_t hash() const { return data_->hash; }
  friend bool operator==(const Descriptor& a, const Descriptor& b);

  /// `native` gives this descriptor in the form that the backend of `device` uses. `build` makes
  /// that form on first use.
  using NativeBuilder = std::unique_ptr<NativeDescriptor> (*)(const Descriptor&);
  const NativeDescriptor& native(DeviceType device, NativeBuilder build) const;

 private:
  friend std::span<const std::uint64_t> encoding_of(const Descriptor& descriptor);

  struct Data {
    ~Data();

    DType dtype{};
    Shape shape;
    Dims strides;
    Block block;
    std::unique_ptr<const OpaqueLayout> opaque;
    std::int64_t size = 0;
    ByteRange extent;
    std::vector<std::uint64_t> encoding;
    std::uint64_t hash = 0;
    mutable std::array<std::atomic<const NativeDescriptor*>, 2> native{};
  };

  explicit Descriptor(std::shared_ptr<Data> data);

  std::shared_ptr<const Data> data_;
};

/// "f32[1, 3, 224, 224] nhwc".
std::string to_string(const Descriptor& descriptor);

}  // namespace opweave

#pragma GCC visibility pop
