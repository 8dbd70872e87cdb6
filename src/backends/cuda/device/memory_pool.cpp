#include "backends/cuda/device/memory_pool.hpp"

#include <algorithm>
#include <limits>
#include <mutex>
#include <vector>

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/errors.hpp"

namespace opweave::cuda {
namespace {

struct Pool {
  cudaMemPool_t handle = nullptr;
  /// The stream for allocations during a capture. Memory allocated in the captured stream would
  /// belong to the graph.
  std::shared_ptr<CudaStream> own_stream;
};

/// Creates a pool of our own, because the settings of the device's default pool are the
/// application's to choose.
Pool make_pool(int device) {
  Pool pool{.own_stream = CudaStream::create(device)};
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  check(cudaMemPoolCreate(&pool.handle, &properties), "create a memory pool");
  std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
  check(cudaMemPoolSetAttribute(pool.handle, cudaMemPoolAttrReleaseThreshold, &keep),
        "set up the memory pool");
  return pool;
}

const Pool& pool_of(int device) {
  struct Slot {
    std::once_flag made;
    Pool pool;
  };
  static auto* const slots = new std::vector<Slot>(devices().size());
  facts_of(device);
  Slot& slot = (*slots)[device];
  std::call_once(slot.made, [&] { slot.pool = make_pool(device); });
  return slot.pool;
}

/// A stream that stands for `stream` on any thread. The handle cudaStreamPerThread would name a
/// different stream on the thread that frees, so it is replaced by the legacy default stream, which
/// waits for all per-thread streams.
std::shared_ptr<CudaStream> on_any_thread(CudaStream& stream) {
  return stream.get() == cudaStreamPerThread ? CudaStream::default_of(stream.device.index)
                                             : stream.shared_from_this();
}

bool is_same(const DriverStream& a, const DriverStream& b) {
  return a.handle == b.handle && a.device == b.device;
}

/// Whether a stream is being captured. That includes the default stream while a stream that it
/// waits for is being captured.
bool is_in_a_capture(const std::shared_ptr<CudaStream>& stream) {
  const OnDevice current(stream->device.index);
  cudaStreamCaptureStatus status{};
  return cudaStreamIsCapturing(stream->get(), &status) == cudaErrorStreamCaptureImplicit ||
         status != cudaStreamCaptureStatusNone;
}

/// An allocation from the pool. It is freed in the stream that allocated it (`owner_`), after the
/// work of every other stream that used it.
class Block final : public DriverMemory {
 public:
  explicit Block(CudaStream& owner) : owner_(on_any_thread(owner)) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() override {
    if (data_ == nullptr) return;
    const int device = owner_->device.index;
    dispose(device, [data = data_, owner = std::move(owner_), others = std::move(others_)] {
      if (is_in_a_capture(owner) || std::ranges::any_of(others, is_in_a_capture)) return false;
      for (const auto& other : others) owner->wait(*other->record());
      cudaFreeAsync(data, owner->get());
      return true;
    });
  }

  cudaError_t allocate(std::int64_t bytes, const Pool& pool, cudaStream_t stream) {
    void* data = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool.handle, stream);
    if (status == cudaSuccess) data_ = static_cast<std::byte*>(data);
    return status;
  }

  std::byte* data() override { return data_; }

  void note_use(DriverStream& stream) override {
    if (is_same(stream, *owner_)) return;
    std::shared_ptr<CudaStream> user = on_any_thread(static_cast<CudaStream&>(stream));
    const std::scoped_lock lock(mutex_);
    if (std::ranges::none_of(others_, [&](const auto& other) { return is_same(*other, *user); }))
      others_.push_back(std::move(user));
  }

  void order_before(DriverStream& stream) override {
    const std::scoped_lock lock(mutex_);
    const auto wait_for = [&](CudaStream& user) {
      if (!is_same(user, stream) && user.capture_id() == stream.capture_id())
        stream.wait(*user.record());
    };
    wait_for(*owner_);
    for (const auto& other : others_) wait_for(*other);
  }

 private:
  std::byte* data_ = nullptr;
  std::shared_ptr<CudaStream> owner_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<CudaStream>> others_;
};

}  // namespace

std::shared_ptr<DriverMemory> allocate_from_pool(std::int64_t bytes, CudaStream& stream) {
  const OnDevice current(stream.device.index);
  const BesideCaptures beside;
  const Pool& pool = pool_of(stream.device.index);
  const bool capturing = stream.capture_id() != 0;
  if (!capturing) run_waiting_releases();
  CudaStream& owner = capturing ? *pool.own_stream : stream;
  auto block = std::make_shared<Block>(owner);
  cudaError_t status = block->allocate(bytes, pool, owner.get());
  if (status == cudaErrorMemoryAllocation && !capturing) {
    // What other streams have freed becomes usable only as their work ends.
    owner.synchronize();
    cudaMemPoolTrimTo(pool.handle, 0);
    status = block->allocate(bytes, pool, owner.get());
  }
  if (status == cudaErrorMemoryAllocation)
    fail(ErrorCode::out_of_memory, "cannot allocate ", bytes, " bytes on ", stream.device);
  check(status, "allocate memory");
  if (capturing) check(cudaStreamSynchronize(owner.get()), "allocate memory");
  return block;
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
}

std::shared_ptr<std::byte> allocate_pinned(std::int64_t bytes) {
  note_live_thread();
  const BesideCaptures beside;
  int device = 0;
  check(cudaGetDevice(&device), "tell the current device");
  void* data = nullptr;
  check(cudaHostAlloc(&data, std::max<std::int64_t>(bytes, 1),
                      cudaHostAllocPortable | cudaHostAllocMapped),
        text("pin ", bytes, " bytes"));
  return {static_cast<std::byte*>(data), [device](std::byte* doomed) {
            dispose(device, [doomed] {
              // This waits for copies that are under way.
              cudaFreeHost(doomed);
              return true;
            });
          }};
}

}  // namespace opweave::cuda
