#pragma once

#include "graph/ir/function.hpp"
#include "opweave/extend/problem.hpp"
#include "opweave/invoke.hpp"

namespace opweave::graph {

/// Holds one call of an engine to its policy's `memory_limit`, `operation_limit` and `trip_limit`.
/// Work is charged before it is done, so a graph that asks for too much fails at once. Amounts are
/// doubles, since a hostile graph's would overflow an integer.
///
/// While it lives it is its thread's current budget, which constant folding finds from anywhere in
/// the compiler.
class Budget {
 public:
  explicit Budget(const Policy& policy);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  /// While one lives there is no current budget. It is for work that has been charged already.
  class Paid {
   public:
    Paid();
    Paid(const Paid&) = delete;
    Paid& operator=(const Paid&) = delete;
    ~Paid();

   private:
    Budget* budget_;
  };

  /// Null outside an engine's call.
  static Budget* current();

  void spend(double operations);
  /// For a call that a graph's body makes on ordinary arrays, and that so runs while it is traced.
  /// Nothing tells when its results are freed, so all such results count as alive together.
  void charge(const Call& call);
  /// Throws unless `bytes` fit beside those that are held.
  void expect_room(double bytes) const;
  /// For arrays that outlive the program that made them. A negative amount gives bytes back.
  void hold(double bytes) { held_ += bytes; }
  /// Throws unless subgraphs may run so many more times.
  void expect_trips(std::int64_t count) const;
  void take_trip();

 private:
  const Policy& policy_;
  Budget* outer_;
  double operations_ = 0;
  double held_ = 0;
  double eager_bytes_ = 0;
  std::int64_t trips_ = 0;
};

/// What `operation_limit` counts for one call.
double operations_of(const Problem& problem);
/// The same for a node whose sizes are not symbolic.
double operations_of(const Function& function, const Node& node);

}  // namespace opweave::graph
