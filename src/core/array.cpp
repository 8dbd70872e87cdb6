// Making arrays. Views and conversions can run kernels, so they are in runtime/.

#include "opweave/array.hpp"

#include <cstring>

#include "core/layout/zeroing.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

ByteRange extent_of(const Descriptor& descriptor) {
  if (!descriptor) fail(ErrorCode::invalid_argument, "an array needs a descriptor, got none");
  return descriptor.extent();
}

/// The stream on which newly allocated memory is initialized. It is recorded as a user of
/// `storage`.
Stream stream_for(const Storage& storage) {
  if (storage.device().type == DeviceType::cpu) return {};
  Stream stream = current_stream(storage.device());
  storage.note_use(stream);
  return stream;
}

Array with_zero_padding(const Storage& storage, const Descriptor& descriptor) {
  Array array(storage, descriptor, -descriptor.extent().begin);
  // Only the backend knows where an opaque layout's padding is.
  if (descriptor.is_opaque()) zero_extent(descriptor, array.mutable_data(), stream_for(storage));
  if (descriptor.is_padded()) clear_padding(descriptor, array.mutable_data(), stream_for(storage));
  return array;
}

}  // namespace

Array::Array(Storage storage, Descriptor descriptor, std::int64_t offset)
    : storage_(std::move(storage)), descriptor_(std::move(descriptor)) {
  const ByteRange extent = extent_of(descriptor_);
  if (!storage_) fail(ErrorCode::invalid_argument, "an array needs storage, got none");
  if (offset < -extent.begin || offset > storage_.size() - extent.end) {
    fail(ErrorCode::shape, descriptor_, " at offset ", offset, " does not fit in a storage of ",
         storage_.size(), " bytes");
  }
  data_ = storage_.data() + offset;
  read_only_ = is_frozen();
  is_symbolic_ = device().type == DeviceType::symbolic;
}

Array Array::empty(const Descriptor& descriptor, Device device) {
  return with_zero_padding(Storage::allocate(extent_of(descriptor).size(), device), descriptor);
}

Array Array::pinned(const Descriptor& descriptor) {
  return with_zero_padding(Storage::allocate_pinned(extent_of(descriptor).size()), descriptor);
}

Array Array::zeros(const Descriptor& descriptor, Device device) {
  Array array = empty(descriptor, device);
  zero_extent(descriptor, array.data_, stream_for(array.storage_));
  return array;
}

Array Array::borrow(void* data, const Descriptor& descriptor, Device device,
                    std::function<void()> release) {
  const ByteRange extent = extent_of(descriptor);
  void* first = data == nullptr ? nullptr : static_cast<std::byte*>(data) + extent.begin;
  return {Storage::borrow(first, extent.size(), device, std::move(release)), descriptor,
          -extent.begin};
}

Array Array::borrow(const void* data, const Descriptor& descriptor, Device device,
                    std::function<void()> release) {
  return borrow(const_cast<void*>(data), descriptor, device, std::move(release)).as_read_only();
}

Array Array::from_bytes(const Descriptor& descriptor, const void* values, std::int64_t count) {
  if (count != descriptor.size()) {
    fail(ErrorCode::shape, "from_values: got ", count, " values, expected ", descriptor.size(),
         " for shape ", descriptor.shape());
  }
  Array array = empty(descriptor);
  if (count > 0) std::memcpy(array.data_, values, descriptor.extent().size());
  return array;
}

std::byte* Array::mutable_data() const {
  if (read_only_) fail(ErrorCode::read_only, "cannot write to ", descriptor_, ": it is read-only");
  return data_;
}

Array Array::as_read_only() const {
  Array view = *this;
  view.read_only_ = true;
  return view;
}

}  // namespace opweave
