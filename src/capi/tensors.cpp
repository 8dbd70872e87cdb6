#include "tensors.hpp"

#include <limits>

#include "opweave/extend/text.hpp"
#include "opweave/interop/dlpack.hpp"

namespace opweave::capi {
namespace {

/// The address space begins here, because a Storage cannot begin at null.
constexpr std::int64_t kFirstAddress = 1;
/// Made-up addresses lie in a range of their own, far above any memory.
constexpr std::int64_t kFirstMadeUp = std::int64_t{1} << 62;
constexpr std::int64_t kMadeUpRange = std::int64_t{1} << 61;

void* pointer_to(std::int64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void encode(const DLTensor& tensor, Key& key) {
  key.add(tensor.dtype.code);
  key.add(tensor.dtype.bits);
  key.add(tensor.dtype.lanes);
  key.add(tensor.device.device_type);
  key.add(tensor.device.device_id);
  key.add(tensor.ndim);
  // No tensor with such a rank is remembered, so `from_dlpack` gets to reject it.
  if (tensor.ndim > kMaxRank || tensor.shape == nullptr) return;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    key.add(tensor.shape[axis]);
    if (tensor.strides != nullptr) key.add(tensor.strides[axis]);
  }
}

}  // namespace

Array TensorWrapper::wrap(const DLTensor* tensor) {
  if (tensor == nullptr) return {};
  const auto describe = [&] {
    const Array array = without_data(*tensor);
    return Form{
        array.descriptor(),
        Storage::borrow(pointer_to(kFirstAddress),
                        std::numeric_limits<std::int64_t>::max() - kFirstAddress, array.device())};
  };
  const Form& form = forms_.find([&](Key& key) { encode(*tensor, key); }, describe);
  const std::uint64_t address =
      tensor->data != nullptr ? reinterpret_cast<std::uintptr_t>(tensor->data) + tensor->byte_offset
                              : made_up_address(form.descriptor);
  return {form.address_space, form.descriptor, static_cast<std::int64_t>(address - kFirstAddress)};
}

std::int64_t TensorWrapper::made_up_address(const Descriptor& descriptor) {
  const ByteRange extent = descriptor.extent();
  if (extent.size() > kMadeUpRange / 2)
    fail(ErrorCode::overflow, descriptor, " is larger than any memory");
  const auto aligned = [](std::int64_t bytes) {
    return (bytes + kStorageAlignment - 1) / kStorageAlignment * kStorageAlignment;
  };
  const std::int64_t before = aligned(-extent.begin);
  const std::int64_t room = before + aligned(extent.end);
  if (made_up_bytes_ + room > kMadeUpRange) made_up_bytes_ = 0;
  made_up_bytes_ += room;
  return kFirstMadeUp + made_up_bytes_ - room + before;
}

Array without_data(DLTensor tensor) {
  tensor.data = pointer_to(kFirstMadeUp);
  tensor.byte_offset = 0;
  return from_dlpack(tensor);
}

bool lacks_data(const Array& array) {
  return array && reinterpret_cast<std::intptr_t>(array.data()) >= kFirstMadeUp && array.size() > 0;
}

}  // namespace opweave::capi
