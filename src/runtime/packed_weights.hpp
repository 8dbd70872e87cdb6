#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "core/system/fork_safety.hpp"
#include "opweave/array.hpp"
#include "opweave/caches.hpp"
#include "plan/cache/recency.hpp"

namespace opweave {

/// A packed copy ("form") of one view of a frozen array, in the layout that some plan reads.
struct PackedForm {
  /// Whether this is `source` converted to `wanted`.
  bool is_of(const Array& source, const Descriptor& wanted) const;

  std::uint64_t snapshot_id;
  const std::byte* source_data;
  Descriptor source_descriptor;
  Array packed;
  RecencyClock::Stamp last_used = 0;
};

/// The cache of packed copies that all threads share, bounded in bytes. A running call keeps the
/// copies that it reads alive, so evicting one is always safe.
class PackedWeights {
 public:
  using Form = std::shared_ptr<PackedForm>;

  static constexpr std::int64_t kDefaultLimit = std::int64_t{4} << 30;

  static PackedWeights& shared();

  /// Makes a frozen array of `array` without copying it, so nothing else may refer to `array`.
  /// Packed copies of the frozen array are freed when it is.
  static Array snapshot(const Array& array);

  /// An id of a frozen array's memory. Unlike an address, it is never reused in the process.
  static std::uint64_t snapshot_id(const Array& frozen) {
    return frozen.storage().shared_->snapshot_id;
  }

  /// Gives the memory of a frozen array as writable storage for reuse, or no storage if anything
  /// else refers to it.
  static Storage reclaim(const Array& frozen);

  bool fits(std::int64_t bytes) const { return bytes <= limit_.load(std::memory_order_relaxed); }
  Form find(const Array& source, const Descriptor& wanted);
  /// If another thread got there first, its form is kept and returned.
  Form insert(const Array& source, Array packed);
  void touch(PackedForm& form) { clock_.touch(form.last_used); }

  CacheUsage usage();
  void set_limit(std::int64_t bytes);
  void clear();

 private:
  using Forms = std::multimap<std::uint64_t, Form>;

  Form find_locked(const Array& source, const Descriptor& wanted) const;
  /// Removed forms go to `removed`, to be freed once the lock is released: freeing may call a
  /// framework's allocator.
  void remove(Forms::iterator form, Forms& removed);
  void shrink(Forms& removed);
  void forget(std::uint64_t snapshot_id);

  ForkSafeMutex mutex_;
  Forms forms_;
  std::int64_t bytes_ = 0;
  std::int64_t evictions_ = 0;
  std::atomic<std::int64_t> limit_ = kDefaultLimit;
  RecencyClock clock_;
};

/// One context's index of the packed copies that it has used before. A hit takes no lock.
class PackedTable {
 public:
  /// Null if the form has to be made.
  PackedWeights::Form find(const Array& source, const Descriptor& wanted);
  PackedWeights::Form insert(const Array& source, Array packed);
  void clear() { forms_.clear(); }

 private:
  void remember(std::uint64_t hash, const PackedWeights::Form& form);

  std::unordered_map<std::uint64_t, std::weak_ptr<PackedForm>> forms_;
  std::size_t sweep_at_ = 0;
};

}  // namespace opweave
