#include "opweave/storage.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <new>

#include "core/checked.hpp"
#include "core/driver.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {

namespace {

void check_size(std::int64_t bytes) {
  if (bytes < 0) fail(ErrorCode::invalid_argument, "cannot allocate ", bytes, " bytes");
}

/// A large block that is freed must be of use for the next one, even if that is a little larger, as
/// when a cache grows by one token. Otherwise each leaves a hole in the heap, and memory grows with
/// the sum of all sizes. So large blocks come in eight sizes for each power of two. We also align
/// them ourselves: glibc would give the bytes that it skips to small, lasting objects, and those
/// keep neighbouring holes from merging.
constexpr std::int64_t kLargeBlock = 32 << 10;

std::int64_t size_class(std::int64_t bytes) {
  const auto octave = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)));
  // glibc maps new pages for every block of 32 MiB or more, so rounding must not reach that size.
  constexpr std::int64_t kLargestReused = (32 << 20) - (64 << 10);
  return std::min(round_up(bytes, octave / 8), std::max(bytes, kLargestReused));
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
    std::shared_ptr<DriverMemory> memory = driver_of(device).allocate(bytes, *driver_of(stream));
    Storage storage = borrow(memory->data(), bytes, device);
    storage.shared_->pooled = std::move(memory);
    return storage;
  }
  static constexpr std::align_val_t kAlignment{kStorageAlignment};
  Storage storage = borrow(nullptr, 0, device);
  const bool is_large = bytes >= kLargeBlock;
  std::size_t room = is_large ? size_class(bytes) + kStorageAlignment : bytes;
  void* block = is_large ? ::operator new(room, std::nothrow)
                         : ::operator new(room, kAlignment, std::nothrow);
  if (block == nullptr) fail(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes");
  if (is_large) {
    storage.shared_->release = [block] { ::operator delete(block); };
  } else {
    storage.shared_->release = [block] { ::operator delete(block, kAlignment); };
  }
  storage.shared_->data =
      static_cast<std::byte*>(std::align(kStorageAlignment, bytes, block, room));
  storage.shared_->size = bytes;
  return storage;
}

Storage Storage::allocate_pinned(std::int64_t bytes) {
  check_size(bytes);
  std::shared_ptr<DriverMemory> memory = driver_of({DeviceType::cuda}).allocate_pinned(bytes);
  Storage storage = borrow(memory->data(), bytes);
  storage.shared_->pooled = std::move(memory);
  return storage;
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
