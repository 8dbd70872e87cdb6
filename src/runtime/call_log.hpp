#pragma once

#include <chrono>
#include <cstdio>
#include <mutex>
#include <unordered_set>

#include "core/system/fork_safety.hpp"
#include "plan/route.hpp"

namespace opweave {

/// The files that the environment asks calls to be written to: OPWEAVE_LOG, OPWEAVE_TRACE and
/// OPWEAVE_RECORD. docs/cli.md describes them.
class CallLog {
 public:
  using Clock = std::chrono::steady_clock;

  /// Null if the environment asks for none.
  static CallLog* shared();

  /// A call or an engine's step that has run, for the log and the trace.
  void add(const Problem& problem, const Route& route, std::span<const Action> actions,
           Clock::time_point start, Clock::time_point end);
  /// A checked problem, for the list that `opweave tune` reads.
  void record(const Problem& problem, const Key& key);

 private:
  CallLog();

  void follow_fork();

  ForkSafeMutex mutex_;
  int process_;
  std::FILE* log_;
  std::FILE* trace_;
  std::FILE* problems_;
  bool trace_has_events_ = false;
  std::unordered_set<std::uint64_t> recorded_;
};

}  // namespace opweave
