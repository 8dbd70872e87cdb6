// Each thread cuts chunks off one mapping of its own, and each chunk is unmapped when it is freed.

#include "core/system/huge_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "core/checked.hpp"

namespace opweave {
namespace {

#if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)

constexpr std::int64_t kHugePage = 2 << 20;
constexpr std::int64_t kMapping = 64 << 20;
/// Smaller arrays would waste much of their last page.
constexpr std::int64_t kSmallest = 64 << 10;

/// What is left of a mapping.
class Remainder {
 public:
  Remainder() = default;
  Remainder(const Remainder&) = delete;
  Remainder& operator=(const Remainder&) = delete;
  ~Remainder() { drop(size_); }

  /// The next `bytes` bytes, from a new mapping if need be. Null if the system is out of memory.
  std::byte* take(std::int64_t bytes) {
    if (bytes > size_ && !renew(std::max(round_up(bytes, kHugePage), kMapping))) return nullptr;
    size_ -= bytes;
    next_ += bytes;
    return next_ - bytes;
  }

 private:
  void drop(std::int64_t bytes) {
    if (bytes > 0) munmap(next_, bytes);
    next_ += bytes;
    size_ -= bytes;
  }

  bool renew(std::int64_t bytes) {
    drop(size_);
    void* const mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return false;
    next_ = static_cast<std::byte*>(mapped);
    size_ = bytes + kHugePage;
    drop(static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(mapped) % kHugePage));
    madvise(next_, size_, MADV_HUGEPAGE);
    return true;
  }

  std::byte* next_ = nullptr;
  std::int64_t size_ = 0;
};

Storage allocate_from_mapping(std::int64_t bytes) {
  if (bytes < kSmallest || bytes > (std::int64_t{1} << 48)) return {};
  thread_local Remainder remainder;
  const std::int64_t length = round_up(bytes, sysconf(_SC_PAGESIZE));
  std::byte* const data = remainder.take(length);
  if (data == nullptr) return {};
  const std::shared_ptr<std::byte> owner(data,
                                         [length](std::byte* chunk) { munmap(chunk, length); });
  return Storage::borrow(data, bytes, {}, [owner] {});
}

#else

Storage allocate_from_mapping(std::int64_t /*bytes*/) { return {}; }

#endif

}  // namespace

Storage allocate_on_huge_pages(std::int64_t bytes) {
  Storage chunk = allocate_from_mapping(bytes);
  return chunk ? chunk : Storage::allocate(bytes);
}

}  // namespace opweave
