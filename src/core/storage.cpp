#include "opweave/storage.hpp"

#include <new>

#include "opweave/extend/text.hpp"

namespace opweave {

Storage::Shared::~Shared() {
  if (release) release();
}

Storage Storage::allocate(std::int64_t bytes, Device device) {
  if (device.type != DeviceType::cpu) {
    fail(ErrorCode::device, "cannot allocate on ", device, ": this build has only a CPU backend");
  }
  if (bytes < 0) fail(ErrorCode::invalid_argument, "cannot allocate ", bytes, " bytes");
  static constexpr std::align_val_t kAlignment{kStorageAlignment};
  Storage storage = borrow(nullptr, 0, device);
  void* data = ::operator new(bytes, kAlignment, std::nothrow);
  if (data == nullptr) fail(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes");
  storage.shared_->data = static_cast<std::byte*>(data);
  storage.shared_->size = bytes;
  storage.shared_->release = [data] { ::operator delete(data, kAlignment); };
  return storage;
}

Storage Storage::borrow(void* data, std::int64_t bytes, Device device,
                        std::function<void()> release) {
  if (bytes < 0 || (data == nullptr && bytes > 0)) {
    fail(ErrorCode::invalid_argument, "cannot borrow ", bytes, " bytes",
         data == nullptr ? " at a null pointer" : "");
  }
  Storage storage;
  storage.shared_ = std::make_shared<Shared>();
  storage.shared_->data = static_cast<std::byte*>(data);
  storage.shared_->size = bytes;
  // There is one host, whatever index a caller gives it.
  storage.shared_->device = device.type == DeviceType::cpu ? Device{} : device;
  storage.shared_->release = std::move(release);
  return storage;
}

}  // namespace opweave
