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

/// One view of a frozen array, in the layout that some plan reads.
struct PackedForm {
  /// Whether this is `source` converted to `wanted`.
  bool is_of(const Array& source, const Descriptor& wanted) const;

  std::uint64_t snapshot_id;
  const std::byte* source_data;
  Descriptor source_descriptor;
  Array packed;
  RecencyClock::Stamp last_used = 0;
};

/// The packed forms of all threads, bounded in bytes. A running call keeps its forms alive, so
/// dropping one is always safe.
class PackedWeights {
 public:
  using Form = std::shared_ptr<PackedForm>;

  static constexpr std::int64_t kDefaultLimit = std::int64_t{4} << 30;

  static PackedWeights& shared();

  /// `array`, which nothing else refers to, as a frozen array whose forms go when it does.
  static Array snapshot(const Array& array);

  /// Tells a frozen array's memory from every other that the process has had.
  static std::uint64_t snapshot_id(const Array& frozen) {
    return frozen.storage().shared_->snapshot_id;
  }

  /// The memory of a frozen array, to be written again, if nothing else refers to it.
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

/// One context's way to the forms that it has used before, without a lock.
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
