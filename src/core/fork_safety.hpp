#pragma once

#include <mutex>
#include <shared_mutex>

/// A forked child has only the thread that forked, so whatever another thread had locked would stay
/// locked for ever. These make a fork wait until nothing of ours is.
namespace opweave {

/// For short sections that take no other lock. It must never be destroyed.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
};

/// Holds off forks while a vendor library may be holding locks of its own. It does not nest, and
/// other threads may hold it too.
std::shared_lock<std::shared_mutex> hold_off_forks();

}  // namespace opweave
