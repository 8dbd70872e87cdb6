// Device memory is one protected range of addresses. New bytes, and the first of a freed block, are
// all ones, which is NaN in every floating type, and AddressSanitizer is told which bytes are
// allocated.

#include "cuda/emulation/memory.hpp"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "core/checked.hpp"
#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/streams.hpp"
#include "cuda/emulation/threads.hpp"

struct CUmemPoolHandle_st {  // NOLINT(readability-identifier-naming)
  std::int64_t used = 0;
  std::int64_t reserved = 0;
  std::uint64_t threshold = 0;
  int device = 0;
  std::set<int> peers = {};
};

namespace opweave::emulation {
namespace {

constexpr std::int64_t kAddresses = std::int64_t{256} << 30;
/// Also the least gap between two blocks.
constexpr std::int64_t kAlignment = 256;
/// A multiple of the page size.
constexpr std::int64_t kPage = 64 << 10;
constexpr int kPoison = 0xFF;

class Heap {
 public:
  static Heap& get() {
    static auto* const heap = new Heap;
    return *heap;
  }

  bool holds(const void* pointer) const {
    return std::less_equal()(static_cast<const void*>(base_), pointer) &&
           std::less()(pointer, static_cast<const void*>(base_ + kAddresses));
  }

  void open() {
    if (openings_++ == 0) mprotect(base_, reach_, PROT_READ | PROT_WRITE);
  }
  void close() {
    if (--openings_ == 0) mprotect(base_, reach_, PROT_NONE);
  }

  /// Null if there is no room.
  std::byte* allocate(std::int64_t bytes, CUmemPoolHandle_st& pool) {
    if (bytes > machine().memory - used_) return nullptr;
    std::int64_t at = kAlignment;
    for (const auto& [start, block] : blocks_) {
      if (at + bytes + kAlignment <= start) break;
      at = round_up(start + block.bytes, kAlignment) + kAlignment;
    }
    blocks_[at] = {bytes, &pool};
    used_ += bytes;
    pool.used += bytes;
    pool.reserved = std::max(pool.reserved, pool.used);
    if (const std::int64_t end = round_up(at + bytes + kAlignment, kPage); end > reach_) {
      ASAN_POISON_MEMORY_REGION(base_ + reach_, end - reach_);
      reach_ = end;
    }
    ASAN_UNPOISON_MEMORY_REGION(base_ + at, bytes);
    ++machine().allocations;
    return base_ + at;
  }

  CUmemPoolHandle_st& pool_of(const void* pointer) const {
    return *std::prev(blocks_.upper_bound(static_cast<const std::byte*>(pointer) - base_))
                ->second.pool;
  }

  void free(std::byte* data) {
    const auto found = blocks_.find(data - base_);
    require(found != blocks_.end(), "memory was freed that is not allocated");
    const auto [bytes, pool] = found->second;
    // Each change of protection takes time for every page that was ever touched and is still there.
    const std::int64_t kept = std::min(bytes, round_up(found->first, kPage) + kPage - found->first);
    if (!machine().dry) std::memset(data, kPoison, kept);
    madvise(data + kept, (bytes - kept) / kPage * kPage, MADV_DONTNEED);
    ASAN_POISON_MEMORY_REGION(data, bytes);
    used_ -= bytes;
    pool->used -= bytes;
    blocks_.erase(found);
  }

 private:
  struct Block {
    std::int64_t bytes;
    CUmemPoolHandle_st* pool;
  };

  std::byte* base_ = static_cast<std::byte*>(
      mmap(nullptr, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::int64_t reach_ = 0;
  std::int64_t used_ = 0;
  int openings_ = 0;
  std::map<std::int64_t, Block> blocks_;
};

/// Each block's size by its start.
std::map<const std::byte*, std::size_t>& pinned() {
  static auto* const blocks = new std::map<const std::byte*, std::size_t>;
  return *blocks;
}

std::vector<CUmemPoolHandle_st*>& pools() {
  static auto* const all = new std::vector<CUmemPoolHandle_st*>;
  return *all;
}

bool is_pageable(const void* pointer) {
  const auto* const byte = static_cast<const std::byte*>(pointer);
  auto after = pinned().upper_bound(byte);
  if (after == pinned().begin()) return !is_device_memory(pointer);
  --after;
  return !is_device_memory(pointer) && byte >= after->first + after->second;
}

}  // namespace

DeviceAccess::DeviceAccess() { Heap::get().open(); }
DeviceAccess::~DeviceAccess() { Heap::get().close(); }

bool is_device_memory(const void* pointer) { return Heap::get().holds(pointer); }

bool is_mapped_for(const void* pointer, int device) {
  const auto lock = enter_runtime();
  const CUmemPoolHandle_st& pool = Heap::get().pool_of(pointer);
  return pool.device == device || pool.peers.contains(device);
}

void release_spare_memory() {
  for (CUmemPoolHandle_st* pool : pools()) {
    if (std::cmp_greater(pool->reserved, pool->threshold))
      pool->reserved = std::max(pool->used, static_cast<std::int64_t>(pool->threshold));
  }
}

}  // namespace opweave::emulation

using namespace opweave::emulation;

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  const auto lock = enter_runtime();
  *pool = pools().emplace_back(new CUmemPoolHandle_st{.device = properties->location.id});
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  const auto lock = enter_runtime();
  if (attribute != cudaMemPoolAttrReleaseThreshold) return cudaErrorInvalidValue;
  pool->threshold = *static_cast<std::uint64_t*>(value);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* is_possible, int device, int peer) {
  *is_possible = device != peer ? 1 : 0;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* list, size_t count) {
  const auto lock = enter_runtime();
  for (size_t i = 0; i < count; ++i) pool->peers.insert(list[i].location.id);
  return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  const auto lock = enter_runtime();
  *static_cast<std::uint64_t*>(value) =
      attribute == cudaMemPoolAttrUsedMemCurrent ? pool->used : pool->reserved;
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t /*kept*/) {
  const auto lock = enter_runtime();
  pool->reserved = pool->used;
  return cudaSuccess;
}

// In a capture, these two would give the memory to the graph, which the backend never means.

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  const auto lock = enter_runtime();
  require(resolve(stream).graph == nullptr, "memory was allocated in a captured stream");
  if (const cudaError_t status = check_beside_captures()) return status;
  std::byte* const data = Heap::get().allocate(static_cast<std::int64_t>(bytes), *pool);
  if (data == nullptr) return cudaErrorMemoryAllocation;
  *pointer = data;
  if (!machine().dry)
    resolve(stream).pending.emplace_back([=] { std::memset(data, kPoison, bytes); });
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  const auto lock = enter_runtime();
  require(resolve(stream).graph == nullptr, "memory was freed in a captured stream");
  if (const cudaError_t status = check_beside_captures()) return status;
  resolve(stream).pending.emplace_back([=] { Heap::get().free(static_cast<std::byte*>(pointer)); });
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  const auto lock = enter_runtime();
  if (const cudaError_t status = check_beside_captures()) return status;
  *pointer = ::operator new(bytes, std::align_val_t{kAlignment}, std::nothrow);
  if (*pointer == nullptr) return cudaErrorMemoryAllocation;
  std::memset(*pointer, kPoison, bytes);
  pinned()[static_cast<std::byte*>(*pointer)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  const auto lock = enter_runtime();
  if (const cudaError_t status = cudaDeviceSynchronize()) return status;
  pinned().erase(static_cast<std::byte*>(pointer));
  ::operator delete(pointer, std::align_val_t{kAlignment});
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes, cudaStream_t stream) {
  if (!is_device_memory(pointer)) return cudaErrorInvalidValue;
  if (machine().dry) return enqueue(stream, [] {});
  return enqueue(stream, [=] { std::memset(pointer, value, bytes); });
}

// As in CUDA, pageable memory has been read or written by the time that the call returns.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto lock = enter_runtime();
  const bool capturing = resolve(stream).graph != nullptr;
  ++machine().copies;
  machine().copied_bytes += static_cast<std::int64_t>(bytes);
  if (machine().dry && is_device_memory(to)) return enqueue(stream, [] {});
  if (is_pageable(from) && !capturing) {
    const auto* const first = static_cast<const std::byte*>(from);
    return enqueue(stream, [to, staged = std::vector(first, first + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
  }
  const cudaError_t status = enqueue(stream, [=, dry = machine().dry.load()] {
    dry ? std::memset(to, 0, bytes) : std::memcpy(to, from, bytes);
  });
  if (is_pageable(to) && !capturing) finish(resolve(stream));
  return status;
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t bytes, cudaStream_t stream) {
  if (!is_device_memory(to) || !is_device_memory(from)) return cudaErrorInvalidValue;
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
}

// NOLINTEND(readability-identifier-naming)
