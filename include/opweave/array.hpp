#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/descriptor.hpp"
#include "opweave/scalar.hpp"
#include "opweave/storage.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Python's `start:stop:step`: negative ends count from the back, and ends are clamped.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

class Subscript;

/// A cheap handle to elements in a Storage. Copies and views share the elements, and `const`
/// applies to the handle. Nothing ever changes an array's address or layout.
class Array {
 public:
  /// No array: an optional operand left out, or a skipped output. Only `operator bool` may be
  /// called on it; operators and views throw.
  Array() = default;
  /// An array whose data handle (see `data`) is `offset` bytes into `storage`. Its elements must
  /// lie inside the storage.
  Array(Storage storage, Descriptor descriptor, std::int64_t offset = 0);

  /// New memory. The elements are uninitialized and any padding is zero.
  static Array empty(const Descriptor& descriptor, Device device = {});
  static Array zeros(const Descriptor& descriptor, Device device = {});
  /// As `empty`, in page-locked memory on the CPU; see `transfer`.
  static Array pinned(const Descriptor& descriptor);
  /// The caller's memory, with the element of index zero at `data`; see Storage::borrow.
  /// The padding of a blocked layout must be zero.
  static Array borrow(void* data, const Descriptor& descriptor, Device device = {},
                      std::function<void()> release = {});
  /// As above, read-only.
  static Array borrow(const void* data, const Descriptor& descriptor, Device device = {},
                      std::function<void()> release = {});
  /// A row-major copy of `values`.
  template <class T = float>
  static Array from_values(const Shape& shape, const std::vector<T>& values) {
    return from_bytes({dtype_of<T>(), shape}, values.data(), std::ssize(values));
  }
  /// An array without axes that holds `value`. It is an error if the dtype cannot hold that.
  static Array scalar(Scalar value, DType dtype = DType::f32, Device device = {});

  /// Whether this is an array at all. It says nothing of the elements: see `item`.
  explicit operator bool() const { return static_cast<bool>(descriptor_); }

  /// On a symbolic array, `descriptor`, `shape` and `size` give plain numbers, and so tie the trace
  /// to the present sizes. `sizes_of` (size.hpp) leaves them free.
  const Descriptor& descriptor() const {
    if (is_symbolic_) fix_sizes();
    return descriptor_;
  }
  DType dtype() const { return descriptor_.dtype(); }
  const Shape& shape() const { return descriptor().shape(); }
  int rank() const { return descriptor_.rank(); }
  std::int64_t size() const { return descriptor().size(); }
  std::string layout() const { return descriptor_.layout(); }
  Device device() const { return storage_.device(); }
  const Storage& storage() const { return storage_; }
  bool is_frozen() const { return storage_.is_frozen(); }
  bool is_read_only() const { return read_only_; }

  /// The data handle: the address of the element of index zero.
  const std::byte* data() const { return data_; }
  /// The same, for writing. Throws if the array is read-only.
  std::byte* mutable_data() const;

  // Views. Each shares the elements where a layout can express the result exactly. Otherwise it
  // is a read-only copy, counted as a reorder, so that a write through it fails instead of
  // vanishing. Negative axes and indices count from the back.

  /// Selects position `i` on `axis`, and drops that axis.
  Array index(std::int64_t axis, std::int64_t i) const;
  Array slice(std::int64_t axis, const Slice& range) const;
  /// Axis `i` of the result is axis `axes[i]` of this array.
  Array permute(const Dims& axes) const;
  Array transpose(std::int64_t a = -2, std::int64_t b = -1) const;
  /// The same elements in row-major order. One size may be -1.
  Array reshape(const Shape& shape) const;
  Array broadcast_to(const Shape& shape) const;
  Array as_read_only() const;
  /// `index` and `slice` on the first axis. Assigning to the result writes the elements:
  /// `x[1][2] = 5`.
  Subscript operator[](std::int64_t i) const;
  Subscript operator[](const Slice& range) const;

  /// Overwrites the elements. `values` is broadcast to this array's shape, converted as `copy`
  /// converts, and may overlap this array or be on another device.
  void assign(const Array& values) const;
  void assign(Scalar value) const;

  // Conversions. Each is a new array, also when nothing has to change.

  Array to_layout(std::string_view layout) const;
  /// Keeps the axis order. See `copy` for rounding.
  Array astype(DType dtype) const;
  /// A copy in the layout and dtype of `descriptor`, which must have this array's shape.
  Array to(const Descriptor& descriptor) const;
  /// A copy on `device`, which keeps the layout if that is dense. A result on the CPU is ready when
  /// this returns.
  Array to(Device device) const;
  /// The elements in row-major order, converted to T, from any device.
  template <class T = float>
  std::vector<T> to_vector() const {
    std::vector<T> values(*this ? size() : 0);
    copy_out(values.data(), dtype_of<T>());
    return values;
  }
  /// The only element, converted to T, from any device. Any other number of elements is an error.
  template <class T = float>
  T item() const {
    T value{};
    copy_item(&value, dtype_of<T>());
    return value;
  }

 private:
  static Array from_bytes(const Descriptor& descriptor, const void* values, std::int64_t count);
  void copy_out(void* values, DType dtype) const;
  void copy_item(void* value, DType dtype) const;
  [[gnu::cold]] void fix_sizes() const;

  Storage storage_;
  Descriptor descriptor_;
  std::byte* data_ = nullptr;
  bool read_only_ = false;
  bool is_symbolic_ = false;
};

/// The view that `x[i]` gives. Where assigning to an Array replaces the handle, assigning to this
/// writes the elements.
class Subscript : public Array {
 public:
  explicit Subscript(const Array& view) : Array(view) {}
  Subscript(const Subscript&) = default;
  ~Subscript() = default;

  // Only temporaries take these, so that `auto row = x[0]; row = y;` cannot write by accident.
  // NOLINTBEGIN(misc-unconventional-assign-operator)
  void operator=(const Subscript& values) && { assign(values); }
  void operator=(const Array& values) && { assign(values); }
  void operator=(Scalar value) && { assign(value); }
  // NOLINTEND(misc-unconventional-assign-operator)
};

inline Subscript Array::operator[](std::int64_t i) const { return Subscript(index(0, i)); }
inline Subscript Array::operator[](const Slice& range) const { return Subscript(slice(0, range)); }

/// An immutable snapshot of `array`. Kernels pack a frozen array once and keep the packed form
/// (see caches.hpp); any other array is read afresh on every call. Views of it are frozen too.
Array freeze(const Array& array);

}  // namespace opweave

#pragma GCC visibility pop
