#pragma once

#include <map>
#include <span>
#include <unordered_map>

#include "graph/ir/function.hpp"

namespace opweave::graph {

/// Gives the array for an input or a constant.
using Leaves = std::function<Array(const Value& leaf)>;

/// Computes values by calling the operators one by one, under the current context. On symbolic
/// leaves that records the calls again.
///
/// An array is freed after its last use, so memory does not grow with the length of a function. A
/// bounded number are cached between requests, so that a caller who walks along a chain of calls
/// does not start again at its beginning each time.
class Interpreter {
 public:
  /// For a function that is still being traced: whether the graph's body holds an array for this
  /// value, and so may use it in a later call.
  using IsHeld = std::function<bool(ValueId)>;

  /// Without `is_held` the function is taken as complete, and the cache serves only requests for
  /// its constant values. `symbols` take the place of the function's own, on which no constant
  /// depends.
  Interpreter(const Function& function, Leaves leaves, std::span<const Size> symbols = {},
              IsHeld is_held = {})
      : function_(function),
        leaves_(std::move(leaves)),
        symbols_(symbols),
        is_held_(std::move(is_held)) {}

  /// Computes one value, and runs only the nodes that it needs.
  Array value(ValueId wanted);
  std::vector<Array> outputs();

 private:
  using Arrays = std::unordered_map<ValueId, Array>;

  std::vector<Array> compute(std::span<const ValueId> wanted);
  /// Brings the use counts and the cache up to date with the nodes that were added, and the arrays
  /// that the body dropped, since the last request.
  void catch_up();
  /// Removes the array from the cache. No array if it is not there.
  Array take(ValueId id);
  /// Caches an array that this request has finished with, if a later request may need it.
  void retire(ValueId id, const Array& array);
  std::int64_t bytes_of(ValueId id) const;

  const Function& function_;
  Leaves leaves_;
  std::span<const Size> symbols_;
  IsHeld is_held_;
  /// For each node, whether a request may yet run it for the first time.
  std::vector<bool> is_pending_;
  /// For each value, how often it is an operand of such a node.
  std::vector<int> pending_uses_;
  /// The values that the graph's body still holds. Eager code would keep these alive too.
  Arrays held_;
  /// The operands of pending nodes. The earliest value is evicted first.
  std::map<ValueId, Array> cached_;
  std::int64_t cached_bytes_ = 0;
};

}  // namespace opweave::graph
