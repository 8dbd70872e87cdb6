#include "backends/cuda/device/pinned_memory.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/errors.hpp"
#include "backends/cuda/device/stream_users.hpp"
#include "core/checked.hpp"
#include "core/system/fork_safety.hpp"

namespace opweave::cuda {
namespace {

/// Blocks come in four sizes for each power of two, so that a freed one fits similar requests.
std::int64_t size_class(std::int64_t bytes) {
  constexpr std::int64_t kSmallest = 256;
  if (bytes <= kSmallest) return kSmallest;
  return round_up(bytes,
                  static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes))) / 4);
}

class FreeList {
 public:
  struct Entry {
    std::byte* data;
    /// The block may be used again when all of these have been reached.
    std::vector<std::shared_ptr<DriverEvent>> last_uses;
  };
  using Entries = std::multimap<std::int64_t, Entry>;

  static FreeList& get() {
    static auto* const list = new FreeList;
    return *list;
  }

  void add(std::int64_t bytes, Entry entry) {
    const std::scoped_lock lock(mutex_);
    entries_.emplace(bytes, std::move(entry));
  }

  /// Null if no block of this size is ready.
  std::byte* take(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = entries_.equal_range(bytes);
    const auto ready = std::find_if(first, last, [](const auto& item) {
      return std::ranges::all_of(item.second.last_uses, &DriverEvent::is_reached);
    });
    return ready == last ? nullptr : entries_.extract(ready).mapped().data;
  }

  Entries take_all() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(entries_, {});
  }

 private:
  ForkSafeMutex mutex_;
  Entries entries_;
};

class PinnedBlock final : public DriverMemory {
 public:
  PinnedBlock(std::byte* data, std::int64_t bytes) : data_(data), bytes_(bytes) {}
  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;
  ~PinnedBlock() override {
    const StreamUsers::List users = users_.list();
    if (users.empty()) {
      FreeList::get().add(bytes_, {data_, {}});
      return;
    }
    dispose(users.front()->device.index, [data = data_, bytes = bytes_, users] {
      if (std::ranges::any_of(users, is_in_a_capture)) return false;
      FreeList::Entry entry{data, {}};
      for (const auto& user : users) entry.last_uses.push_back(user->record());
      FreeList::get().add(bytes, std::move(entry));
      return true;
    });
  }

  std::byte* data() override { return data_; }
  void note_use(DriverStream& stream) override { users_.add(stream); }
  // The host's side of a copy is ordered by the caller, and is never the source of a report.
  void order_before(DriverStream& /*stream*/) override {}
  void pass_reports_to(DriverStream& /*stream*/) override {}

 private:
  std::byte* data_;
  std::int64_t bytes_;
  StreamUsers users_;
};

}  // namespace

std::shared_ptr<DriverMemory> allocate_pinned(std::int64_t bytes) {
  note_live_thread();
  const BesideCaptures beside;
  const std::int64_t size = size_class(bytes);
  void* data = FreeList::get().take(size);
  if (data == nullptr) {
    const auto allocate = [&] {
      return cudaHostAlloc(&data, size, cudaHostAllocPortable | cudaHostAllocMapped);
    };
    cudaError_t status = allocate();
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      trim_pinned();
      status = allocate();
    }
    check(status, text("pin ", bytes, " bytes"));
  }
  return std::make_shared<PinnedBlock>(static_cast<std::byte*>(data), size);
}

void trim_pinned() {
  for (const auto& [bytes, entry] : FreeList::get().take_all()) {
    for (const auto& event : entry.last_uses) event->synchronize();
    check(cudaFreeHost(entry.data), "free pinned memory");
  }
}

}  // namespace opweave::cuda
