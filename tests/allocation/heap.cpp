// Replaces operator new. oneDNN allocates a little inside each primitive's execution; the call
// stack tells its allocations from ours.

#include "heap.hpp"

#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <utility>

namespace {

thread_local bool counting_allocations = false;
thread_local int allocations = 0;
thread_local int failing_allocation = -1;

/// Where oneDNN's code lies in memory.
std::pair<std::uintptr_t, std::uintptr_t> find_onednn() {
  std::pair<std::uintptr_t, std::uintptr_t> range;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* found) {
        if (std::strstr(library->dlpi_name, "libdnnl") == nullptr) return 0;
        std::uintptr_t size = 0;
        for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
          size = std::max<std::uintptr_t>(size, segment.p_vaddr + segment.p_memsz);
        }
        *static_cast<decltype(range)*>(found) = {library->dlpi_addr, library->dlpi_addr + size};
        return 1;
      },
      &range);
  return range;
}

bool called_from_onednn() {
  static const auto onednn = find_onednn();
  // Its own frames are the nearest.
  std::array<void*, 8> frames{};
  return std::ranges::any_of(std::span(frames.data(), backtrace(frames.data(), frames.size())),
                             [](void* frame) {
                               const auto address = reinterpret_cast<std::uintptr_t>(frame);
                               return address >= onednn.first && address < onednn.second;
                             });
}

void* allocate(std::size_t size, std::size_t alignment) {
  if (std::exchange(counting_allocations, false)) {
    const bool fails = !called_from_onednn() && allocations++ == failing_allocation;
    counting_allocations = true;
    if (fails) throw std::bad_alloc();
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}

int opweave::testing::count_allocations(const std::function<void()>& body, int failing) {
  struct Counting {
    Counting() { counting_allocations = true; }
    ~Counting() { counting_allocations = false; }
  };
  allocations = 0;
  failing_allocation = failing;
  const Counting counting;
  body();
  return allocations;
}
