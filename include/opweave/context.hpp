#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "opweave/policy.hpp"
#include "opweave/storage.hpp"

namespace opweave {
struct ContextState;
}  // namespace opweave

#pragma GCC visibility push(default)

namespace opweave {

/// What a context has done since it was made or reset.
struct Stats {
  // Each output that is neither skipped nor empty counts in one of these four; see Action.
  std::int64_t direct = 0;
  std::int64_t in_place = 0;
  std::int64_t copy_back = 0;
  std::int64_t add_back = 0;

  std::int64_t reorders = 0;      ///< Inputs converted for one call, and views that had to copy.
  std::int64_t weight_packs = 0;  ///< Frozen inputs that were packed and cached.
  std::int64_t plan_hits = 0;
  std::int64_t plan_builds = 0;
  std::int64_t tunings = 0;
  std::int64_t disk_hits = 0;
  std::int64_t reference_fallbacks = 0;  ///< Calls that no fast kernel took.
  std::int64_t kernel_runs = 0;          ///< Operator kernels run, not counting conversions.
  std::int64_t engine_builds = 0;        ///< Traced graphs on which an engine ran its passes.
  std::int64_t engine_hits = 0;          ///< Compiled graphs loaded from the store instead.
  std::int64_t failure_fallbacks = 0;    ///< Calls that ran on another kernel after one failed.
  std::int64_t reshapes = 0;             ///< Programs made for a graph that was already optimized.

  /// Every counter with its name.
  std::vector<std::pair<std::string_view, std::int64_t>> items() const;
};

class Store;
class ThreadPool;

/// A policy, streams, scratch memory, counters and a table of recently used plans, for one thread
/// at a time. Every thread has a default context; a Scope puts another in its place.
class Context {
 public:
  /// `allocator`, if given, supplies results and scratch memory. `store`, if given, keeps tuned
  /// decisions in place of the policy's `cache_dir`. `pool`, if given, runs the CPU's kernels in
  /// place of OpenMP's threads.
  explicit Context(const Policy& policy = {}, Allocator allocator = {},
                   std::shared_ptr<Store> store = {}, std::shared_ptr<ThreadPool> pool = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  /// The context that operators called from this thread use.
  static Context& current();

  /// Makes a context current on this thread for its lifetime. Scopes nest. It is an error if
  /// another thread is using the context.
  class Scope {
   public:
    explicit Scope(Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Context* context_;
    Context* previous_;
    ThreadPool* previous_pool_ = nullptr;
  };

  /// The policy, with `threads` and the environment's settings filled in.
  const Policy& policy() const;
  /// Null for OpenMP.
  const std::shared_ptr<ThreadPool>& thread_pool() const;
  const Stats& stats() const;
  void reset_stats();

  /// The stream in which calls on a device run: its default one, until `set_stream` gives another.
  /// Changing it does not make the new one wait for the old.
  Stream stream(Device device);
  void set_stream(const Stream& stream);
  /// Waits for each of its streams. Like any other wait or read, and the next call, it throws if a
  /// GPU has met bad data, such as an out-of-range index.
  void synchronize();

  /// The bytes of scratch memory held for reuse.
  std::int64_t scratch_size() const;
  /// Grows the scratch memory ahead of need and returns all of it. Any call may overwrite it.
  std::span<std::byte> reserve_scratch(std::int64_t bytes, Device device = {});
  /// Frees the scratch memory and the table of plans. Both are rebuilt on demand.
  void trim();

 private:
  friend struct ContextState;

  std::unique_ptr<ContextState> state_;
};

/// The current context's counters.
inline Stats stats() { return Context::current().stats(); }

}  // namespace opweave

#pragma GCC visibility pop
