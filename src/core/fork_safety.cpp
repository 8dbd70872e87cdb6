#include "core/fork_safety.hpp"

#include <pthread.h>

#include <memory>
#include <vector>

namespace opweave {
namespace {

struct Locks {
  std::shared_mutex vendors;
  std::mutex list;
  std::vector<std::mutex*> mutexes;
};

Locks& locks();

void before_fork() {
  locks().vendors.lock();
  locks().list.lock();
  for (std::mutex* mutex : locks().mutexes) mutex->lock();
}

void unlock_mutexes() {
  for (std::mutex* mutex : locks().mutexes) mutex->unlock();
  locks().list.unlock();
}

void in_parent() {
  unlock_mutexes();
  locks().vendors.unlock();
}

void in_child() {
  unlock_mutexes();
  // A shared mutex knows its writer and its waiters by thread, and the child has none of them.
  std::construct_at(&locks().vendors);
}

Locks& locks() {
  static auto* const all = [] {
    pthread_atfork(before_fork, in_parent, in_child);
    return new Locks;
  }();
  return *all;
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(locks().list);
  locks().mutexes.push_back(this);
}

std::shared_lock<std::shared_mutex> hold_off_forks() { return std::shared_lock(locks().vendors); }

}  // namespace opweave
