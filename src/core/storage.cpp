#include "opweave/storage.hpp"

#include <new>

#include "core/driver.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {

namespace {

void check_size(std::int64_t bytes) {
  if (bytes < 0) fail(ErrorCode::invalid_argument, "cannot allocate ", bytes, " bytes");
}

}  // namespace

Storage::Shared::~Shared() {
  if (release) release();
}

Storage Storage::allocate(std::int64_t bytes, Device device) {
  check_size(bytes);
  if (device.type != DeviceType::cpu) {
    const Stream stream = current_stream(device);
    if (bytes == 0) return borrow(nullptr, 0, device);
    std::shared_ptr<DriverMemory> memory = driver_of(stream)->allocate(bytes);
    Storage storage = borrow(memory->data(), bytes, device);
    storage.shared_->pooled = std::move(memory);
    return storage;
  }
  static constexpr std::align_val_t kAlignment{kStorageAlignment};
  Storage storage = borrow(nullptr, 0, device);
  void* data = ::operator new(bytes, kAlignment, std::nothrow);
  if (data == nullptr) fail(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes");

  storage.shared_->data = static_cast<std::byte*>(data);
  storage.shared_->size = bytes;
  storage.shared_->release = [data] { ::operator delete(data, kAlignment); };
  return storage;
}

Storage Storage::allocate_pinned(std::int64_t bytes) {
  check_size(bytes);
  const std::shared_ptr<std::byte> memory = driver_of({DeviceType::cuda}).allocate_pinned(bytes);
  return borrow(memory.get(), bytes, {}, [memory] {});
}

void Storage::note_use(const Stream& stream) const {
  if (!shared_->pooled || driver_of(stream) == nullptr) return;
  shared_->pooled->note_use(*driver_of(stream));
  if (stream.is_capturing()) driver_of(stream)->keep_for_graph(shared_);
}

void Storage::order_before(const Stream& stream) const {
  if (device().type == DeviceType::cpu) return;
  const Stream waiting = driver_of(stream) != nullptr ? stream : current_stream(device());
  waiting.wait(current_stream(device()));
  if (shared_->pooled) shared_->pooled->order_before(*driver_of(waiting));
  if (driver_of(stream) == nullptr) waiting.synchronize();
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
