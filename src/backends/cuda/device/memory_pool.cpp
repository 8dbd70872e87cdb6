#include "backends/cuda/device/memory_pool.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>
#include <set>
#include <vector>

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/error_flags.hpp"
#include "backends/cuda/device/errors.hpp"
#include "backends/cuda/device/pinned_memory.hpp"
#include "backends/cuda/device/stream_users.hpp"
#include "opweave/lending.hpp"

namespace opweave::cuda {
namespace {

/// A pool of our own, because the settings of the device's default pool are the application's to
/// choose.
///
/// At each synchronization, CUDA takes back what a pool holds beyond its release threshold. Ours
/// follows the memory in use, with about a quarter of the device's memory to spare. So a loop finds
/// its temporaries again, and the rest goes back to other allocators, such as PyTorch's.
class Pool {
 public:
  explicit Pool(int device)
      : own_stream(CudaStream::create(device)),
        device_(device),
        spare_(facts_of(device).memory / 4) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    check(cudaMemPoolCreate(&handle, &properties), "create a memory pool");
    set_threshold();
  }

  void add_to_use(std::int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    used_ += bytes;
    if (std::abs(used_ + spare_ - threshold_) > spare_ / 8) set_threshold();
  }

  void open_to(int peer) {
    const std::scoped_lock lock(mutex_);
    if (!peers_.insert(peer).second) return;
    int is_possible = 0;
    check(cudaDeviceCanAccessPeer(&is_possible, peer, device_), "ask about peer access");
    const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, peer},
                                   cudaMemAccessFlagsProtReadWrite};
    // Copies work without it, so a refusal is no error.
    if (is_possible != 0 && cudaMemPoolSetAccess(handle, &access, 1) != cudaSuccess)
      cudaGetLastError();
  }

  cudaMemPool_t handle = nullptr;
  /// The stream for allocations during a capture. Memory allocated in the captured stream would
  /// belong to the graph.
  std::shared_ptr<CudaStream> own_stream;

 private:
  void set_threshold() {
    threshold_ = used_ + spare_;
    auto value = static_cast<std::uint64_t>(threshold_);
    check(cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &value),
          "set up the memory pool");
  }

  int device_;
  std::int64_t spare_;
  std::mutex mutex_;
  std::int64_t used_ = 0;
  std::int64_t threshold_ = 0;
  std::set<int> peers_;
};

Pool& pool_of(int device) {
  struct Slot {
    std::once_flag made;
    std::optional<Pool> pool;
  };
  static auto* const slots = new std::vector<Slot>(devices().size());
  facts_of(device);
  Slot& slot = (*slots)[device];
  std::call_once(slot.made, [&] { slot.pool.emplace(device); });
  return slot.pool.value();
}

/// Device memory that is freed in the stream that allocated it, which is its first user, after the
/// work of every other stream that used it.
class Block final : public DriverMemory {
 public:
  using Free = std::function<void(cudaStream_t owner)>;

  Block(void* data, CudaStream& owner, Free free)
      : data_(static_cast<std::byte*>(data)), owner_(key_of(owner)), free_(std::move(free)) {
    users_.add(owner);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() override {
    dispose(owner_.first, [users = users_.list(), free = std::move(free_)] {
      if (std::ranges::any_of(users, is_in_a_capture)) return false;
      for (const auto& other : users | std::views::drop(1)) users.front()->wait(*other->record());
      free(users.front()->get());
      return true;
    });
  }

  std::byte* data() override { return data_; }

  void note_use(DriverStream& stream) override {
    // A result is allocated in the stream that computes it.
    if (key_of(stream) != owner_ && users_.add(stream)) pass_on_reports(owner_, key_of(stream));
  }

  void order_before(DriverStream& stream) override {
    for (const auto& user : users_.list()) {
      if (!is_same(*user, stream) && user->capture_id() == stream.capture_id())
        stream.wait(*user->record());
    }
    pass_reports_to(stream);
  }

  void pass_reports_to(DriverStream& stream) override {
    for (const auto& user : users_.list()) {
      if (!is_same(*user, stream)) pass_on_reports(key_of(*user), key_of(stream));
    }
  }

 private:
  std::byte* data_;
  StreamKey owner_;
  Free free_;
  StreamUsers users_;
};

}  // namespace

std::shared_ptr<DriverMemory> allocate_from_pool(std::int64_t bytes, CudaStream& stream) {
  const OnDevice current(stream.device.index);
  const BesideCaptures beside;
  const bool capturing = stream.capture_id() != 0;
  if (!capturing) {
    run_waiting_releases();
    if (Storage lent = LendingScope::allocate(bytes, stream.device, stream.handle))
      return adopt_memory(std::move(lent), stream);
  }
  Pool& pool = pool_of(stream.device.index);
  CudaStream& owner = capturing ? *pool.own_stream : stream;
  void* data = nullptr;
  const auto allocate = [&] {
    const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool.handle, owner.get());
    if (status != cudaSuccess) cudaGetLastError();
    return status;
  };
  cudaError_t status = allocate();
  if (status == cudaErrorMemoryAllocation && !capturing) {
    // What other streams have freed becomes usable only as their work ends.
    owner.synchronize();
    cudaMemPoolTrimTo(pool.handle, 0);
    status = allocate();
  }
  if (status == cudaErrorMemoryAllocation)
    fail(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes on ", stream.device);
  check(status, "allocate memory");
  auto block = std::make_shared<Block>(data, owner, [data, bytes, &pool](cudaStream_t freeing) {
    cudaFreeAsync(data, freeing);
    pool.add_to_use(-bytes);
  });
  pool.add_to_use(bytes);
  if (capturing) check(cudaStreamSynchronize(owner.get()), "allocate memory");
  return block;
}

std::shared_ptr<DriverMemory> adopt_memory(Storage memory, CudaStream& stream) {
  void* const data = memory.data();
  // The allocator gets the memory back when this function is destroyed, just after its call.
  return std::make_shared<Block>(data, stream, [memory = std::move(memory)](cudaStream_t) {});
}

void allow_peer_access(int first, int second) {
  const BesideCaptures beside;
  pool_of(first).open_to(second);
  pool_of(second).open_to(first);
}

device_pool::Usage pool_usage(int device) {
  const auto bytes = [&pool = pool_of(device)](cudaMemPoolAttr attribute) {
    std::uint64_t value = 0;
    check(cudaMemPoolGetAttribute(pool.handle, attribute, &value), "examine the memory pool");
    return static_cast<std::int64_t>(value);
  };
  return {bytes(cudaMemPoolAttrUsedMemCurrent), bytes(cudaMemPoolAttrReservedMemCurrent)};
}

void trim_pool(int device) {
  const Pool& pool = pool_of(device);
  const OnDevice current(device);
  // A graph releases the objects that it keeps alive only once its last launch has ended.
  check(cudaDeviceSynchronize(), "finish the device's work");
  run_waiting_releases();
  check(cudaDeviceSynchronize(), "finish the device's work");
  check(cudaMemPoolTrimTo(pool.handle, 0), "trim the memory pool");
  trim_pinned();
}

}  // namespace opweave::cuda
