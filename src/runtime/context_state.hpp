#pragma once

#include <atomic>
#include <deque>
#include <thread>

#include "opweave/context.hpp"
#include "runtime/call/frame.hpp"
#include "runtime/call_log.hpp"
#include "runtime/memory.hpp"
#include "runtime/queues.hpp"

namespace opweave {

/// The inside of a Context.
struct ContextState {
  ContextState(Policy given, Allocator allocator, std::shared_ptr<Store> own_store,
               std::shared_ptr<ThreadPool> lent_pool);

  static ContextState& current();

  /// Null for OpenMP.
  std::shared_ptr<ThreadPool> pool;
  Policy policy;
  std::shared_ptr<const PlanningPolicy> planning;
  Stats stats;
  Memory memory;
  Queues queues;
  PlanTable plans;
  PackedTable packed;
  /// Each may be null.
  std::shared_ptr<Store> store;
  CallLog* log = CallLog::shared();

  /// One for each call in progress: a kernel may itself call operators.
  std::deque<Frame> frames;
  std::size_t depth = 0;

  /// The thread that is using the context, if any, and the number of its open Scopes.
  std::atomic<std::thread::id> user;
  int scopes = 0;
};

}  // namespace opweave
