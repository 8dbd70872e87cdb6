#pragma once

#include <map>
#include <memory>

#include "graph/ir/function.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// One version of an engine's weights, on the CPU. Once a weight has been packed without loss, the
/// packed form is all that is kept of it, so a model does not take twice its size.
class Weights {
 public:
  struct Weight {
    Spec spec;
    /// The same for as long as the values are, and never that of other values.
    std::string identity;
    /// Frozen, or else a packed form of the weight with its axes in the order of `axes`.
    std::shared_ptr<const Array> stored;
    Dims axes = {};
  };

  /// Takes a snapshot of `values` unless they are frozen.
  void set(const std::string& name, const Array& values);
  /// Gives what was stored before, for the caller to free.
  std::shared_ptr<const Array> keep_only(const std::string& name,
                                         std::shared_ptr<const Array> packed, const Dims& axes);

  const std::map<std::string, Weight, std::less<>>& all() const { return weights_; }
  bool contains(std::string_view name) const { return weights_.contains(name); }

  /// Each is frozen, and unpacked now if need be.
  Array values(const std::string& name) const;
  NamedArrays values() const;
  Array values(const Constant& constant) const {
    return constant.literal ? constant.literal : values(constant.weight);
  }

 private:
  std::map<std::string, Weight, std::less<>> weights_;
};

}  // namespace opweave::graph
