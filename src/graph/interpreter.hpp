#pragma once

#include <unordered_map>

#include "graph/function.hpp"

namespace opweave::graph {

/// Gives the array for an input or a constant.
using Leaves = std::function<Array(const Value& leaf)>;

/// Computes values by calling the operators one by one, under the current context. On symbolic
/// leaves that records the calls again. It keeps all that it has computed.
class Interpreter {
 public:
  Interpreter(const Function& function, Leaves leaves)
      : function_(function), leaves_(std::move(leaves)) {}

  /// Runs only the nodes that it needs.
  Array value(ValueId wanted);
  std::vector<Array> outputs();
  /// Drops the arrays of more than this many elements, which are then computed again if needed.
  void forget_above(std::int64_t size);

 private:
  void compute(std::vector<ValueId> wanted);
  void run(const Node& node);

  const Function& function_;
  Leaves leaves_;
  std::unordered_map<ValueId, Array> known_;
  /// The values since the last `forget_above`.
  std::vector<ValueId> recent_;
};

}  // namespace opweave::graph
