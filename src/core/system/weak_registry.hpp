#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "core/system/fork_safety.hpp"

namespace opweave {

/// The process's living objects of one type, by key, so that all who need the same one share it.
/// The registry keeps none of them alive.
template <class T>
class WeakRegistry {
 public:
  static WeakRegistry& shared() {
    static auto* const registry = new WeakRegistry;
    return *registry;
  }

  /// Calls `make` if the key has no living object, with no lock held. If another thread made one in
  /// the meantime, that one is given.
  template <class Make>
  std::shared_ptr<T> find_or_make(const std::string& key, const Make& make) {
    std::shared_ptr<T> made;
    std::unique_lock lock(mutex_);
    if (std::shared_ptr<T> known = objects_[key].lock()) return known;
    lock.unlock();
    made = make();
    lock.lock();
    if (objects_.size() >= sweep_at_) {
      std::erase_if(objects_, [](const auto& item) { return item.second.expired(); });
      sweep_at_ = (2 * objects_.size()) + 64;
    }
    std::weak_ptr<T>& place = objects_[key];
    if (std::shared_ptr<T> known = place.lock()) return known;
    place = made;
    return made;
  }

  /// Makes `object` the one that is given for the key from now on.
  void replace(const std::string& key, const std::shared_ptr<T>& object) {
    const std::scoped_lock lock(mutex_);
    objects_[key] = object;
  }

 private:
  WeakRegistry() = default;

  ForkSafeMutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<T>> objects_;
  std::size_t sweep_at_ = 0;
};

}  // namespace opweave
