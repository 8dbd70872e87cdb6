#include "backends/cuda/device/seeds.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <tuple>

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/pinned_memory.hpp"
#include "backends/cuda/device/queue.hpp"
#include "core/system/fork_safety.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::Draw;

/// A number in page-locked memory, which the host can clear while a stream is being captured.
class PinnedNumber {
 public:
  PinnedNumber() : memory_(allocate_pinned(sizeof(std::uint64_t))) { *get() = 0; }

  std::uint64_t* get() const { return reinterpret_cast<std::uint64_t*>(memory_->data()); }
  void note_use(const Stream& stream) const { memory_->note_use(*driver_of(stream)); }

 private:
  std::shared_ptr<DriverMemory> memory_;
};

/// The number of the latest mask that was drawn for one seed and offset.
struct LatestMask : PinnedNumber {
  LatestMask() { ++alive; }
  LatestMask(const LatestMask&) = delete;
  LatestMask& operator=(const LatestMask&) = delete;
  ~LatestMask() { --alive; }

  /// Lets calls skip the table and its lock in the usual case, where no graph draws masks.
  static inline std::atomic<int> alive = 0;
};

/// What one capture has recorded for a seed and offset. Its calls all read the addend from `cell`,
/// so that a forward call outside the graph cannot come between them.
struct CapturedDraw {
  std::shared_ptr<LatestMask> latest;
  Storage cell;
  PinnedNumber draws = {};
  bool has_drawn = false;
  /// The streams that have written the cell. A capture may fork into several.
  std::vector<void*> streams = {};
};

/// Finds objects that only captured graphs own.
template <class Key, class T>
class WeakTable {
 public:
  std::shared_ptr<T> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.lock();
  }

  /// Gives `object`, or the one that another thread has added meanwhile.
  std::shared_ptr<T> add(const Key& key, const std::shared_ptr<T>& object) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    if (std::shared_ptr<T> earlier = entries_[key].lock()) return earlier;
    entries_[key] = object;
    return object;
  }

 private:
  ForkSafeMutex mutex_;
  std::map<Key, std::weak_ptr<T>> entries_;
};

/// The device, the seed and the offset.
using MaskKey = std::tuple<int, std::int64_t, std::int64_t>;

WeakTable<MaskKey, LatestMask>& latest_masks() {
  static auto* const table = new WeakTable<MaskKey, LatestMask>;
  return *table;
}

WeakTable<std::pair<std::uint64_t, MaskKey>, CapturedDraw>& captured_draws() {
  static auto* const table = new WeakTable<std::pair<std::uint64_t, MaskKey>, CapturedDraw>;
  return *table;
}

/// An addend in device memory, or null for none.
struct Addend {
  const std::int64_t* address = nullptr;
  /// Memory that has to last until the work that reads the addend has been enqueued.
  Storage temporary = {};
};

Storage new_cell(const DeviceQueue& queue) {
  return queue.allocate(sizeof(std::int64_t), queue.stream.device());
}

std::int64_t* values_in(const Storage& cell) {
  return reinterpret_cast<std::int64_t*>(cell.data());
}

const std::int64_t* scope_addend(const DeviceQueue& queue) {
  if (!queue.scope_seed) return nullptr;
  queue.scope_seed.storage().note_use(queue.stream);
  return reinterpret_cast<const std::int64_t*>(queue.scope_seed.data());
}

const std::int64_t* captured_addend(const DeviceQueue& queue, std::uint64_t capture,
                                    const MaskKey& key, RandomCall::Pass pass) {
  std::shared_ptr<CapturedDraw> use = captured_draws().find({capture, key});
  if (!use) {
    std::shared_ptr<LatestMask> latest = latest_masks().find(key);
    if (!latest) latest = latest_masks().add(key, std::make_shared<LatestMask>());
    use = captured_draws().add({capture, key},
                               std::make_shared<CapturedDraw>(latest, new_cell(queue)));
    driver_of(queue.stream)->keep_for_graph(use);
  }
  // Forward calls with the same options in one graph share a mask, as they do outside it.
  const bool draws = pass == RandomCall::Pass::forward && !std::exchange(use->has_drawn, true);
  const bool is_new_stream = std::ranges::count(use->streams, queue.stream.handle()) == 0;
  if (is_new_stream) use->streams.push_back(queue.stream.handle());
  if (draws || is_new_stream) {
    draw(draws ? Draw::next : Draw::latest, {use->draws.get(), use->latest->get()},
         values_in(use->cell), handle_of(&queue));
  }
  return values_in(use->cell);
}

Addend addend_of(const DeviceQueue& queue, const RandomCall& call) {
  if (queue.in_trial) return {};
  if (queue.in_engine_capture) return {queue.engine_seed};
  if (queue.scope_seed) return {scope_addend(queue)};
  const MaskKey key{queue.stream.device().index, call.seed, call.offset};
  if (const std::uint64_t capture = driver_of(queue.stream)->capture_id(); capture != 0)
    return {captured_addend(queue, capture, key, call.pass)};

  const std::shared_ptr<LatestMask> latest =
      LatestMask::alive > 0 ? latest_masks().find(key) : nullptr;
  if (!latest) return {};
  latest->note_use(queue.stream);
  if (call.pass == RandomCall::Pass::forward) {
    draw(Draw::first, {nullptr, latest->get()}, nullptr, handle_of(&queue));
    return {};
  }
  const Storage cell = new_cell(queue);
  draw(Draw::latest, {nullptr, latest->get()}, values_in(cell), handle_of(&queue));
  return {values_in(cell), cell};
}

}  // namespace

const std::int64_t* seed_addend(const Arguments& arguments, const RandomCall& call) {
  Addend addend = addend_of(queue_of(arguments), call);
  queue_of(arguments).keep_until_next_draw(std::move(addend.temporary));
  return addend.address;
}

kernels::cuda::DeviceMask device_mask(const Arguments& arguments, double probability,
                                      const RandomCall& call) {
  const kernels::DropoutMask given(probability, call.seed, call.offset);
  if (!given.drops_any()) return {given};
  return {given, seed_addend(arguments, call)};
}

void CudaQueue::write_seed(std::int64_t seed, std::int64_t* to) {
  const OnDevice current(stream.device().index);
  kernels::cuda::write_seed(seed, scope_addend(*this), to, handle_of(this));
}

std::int64_t CudaQueue::read_seed(const RandomCall& call) {
  const OnDevice current(stream.device().index);
  const Addend addend = addend_of(*this, call);
  if (addend.address == nullptr) return call.seed;
  std::uint64_t value = 0;
  driver_of(stream)->copy(&value, {}, addend.address, stream.device(), sizeof(value));
  driver_of(stream)->synchronize();
  return static_cast<std::int64_t>(value + static_cast<std::uint64_t>(call.seed));
}

bool CudaQueue::has_captured_draws() const { return !scope_seed && LatestMask::alive > 0; }

}  // namespace opweave::cuda
