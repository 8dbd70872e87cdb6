#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "core/system/fork_safety.hpp"
#include "opweave/extend/key.hpp"

namespace opweave::cuda {

/// The most recently used answers to a question that a vendor's library is slow to answer. Any
/// thread may use it.
template <class Value>
class Memo {
 public:
  explicit Memo(std::size_t capacity) : capacity_(capacity) {}

  std::optional<Value> find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void keep(const Key& key, Value value) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      found->second->second = std::move(value);
      return;
    }
    Entries added;
    index_.emplace(key, added.emplace(added.end(), key, std::move(value)));
    entries_.splice(entries_.begin(), added);
    if (entries_.size() <= capacity_) return;
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }

  /// The known answer, or else that of `ask`, which runs without the lock.
  template <class Ask>
  Value get(const Key& key, const Ask& ask) {
    if (std::optional<Value> known = find(key)) return *std::move(known);
    Value value = ask();
    keep(key, value);
    return value;
  }

 private:
  using Entries = std::list<std::pair<Key, Value>>;

  std::size_t capacity_;
  ForkSafeMutex mutex_;
  /// The most recently used first.
  Entries entries_;
  std::unordered_map<Key, typename Entries::iterator, Key::Hash> index_;
};

}  // namespace opweave::cuda
