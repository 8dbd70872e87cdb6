#pragma once

#include <map>
#include <memory>

#include "graph/ir/function.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// How a packed copy holds the elements of a weight.
struct Rearrangement {
  /// Reshapes and permutations of the weight, in order.
  std::vector<views::Recipe> views = {};
  /// The copy has other weights too, and this one is these positions on its first axis.
  std::optional<Slice> rows = {};
};

/// One version of an engine's weights. Weights with the same contents are stored once for each
/// device, whichever engines have them. They start on the CPU. Once a weight has been packed or
/// sent to a GPU without loss, that form is all that is kept of it, so a model does not take twice
/// its size.
class Weights {
 public:
  struct Stored;
  struct Weight {
    Spec spec;
    /// A digest of the weight's layout and bytes. It stays the same when they are packed.
    std::string identity;
    std::shared_ptr<Stored> stored;
  };

  /// `device` is where the engine runs.
  explicit Weights(Device device = {}) : device_(device) {}

  /// Takes a snapshot of `values`, unless they are frozen or the process has them already.
  void set(const std::string& name, const Array& values);
  /// Replaces what is stored for a weight with a packed copy of it. Gives what was stored before,
  /// for the caller to free.
  std::shared_ptr<const Array> keep_only(const std::string& name,
                                         std::shared_ptr<const Array> packed,
                                         Rearrangement rearrangement) const;

  const std::map<std::string, Weight, std::less<>>& all() const { return weights_; }
  bool contains(std::string_view name) const { return weights_.contains(name); }

  /// These give frozen arrays on the CPU, and unpack a weight if only its packed copy is stored.
  Array values(const std::string& name) const;
  NamedArrays values() const;
  Array values(const Constant& constant) const {
    return constant.literal ? constant.literal : values(constant.weight);
  }

 private:
  Device device_;
  std::map<std::string, Weight, std::less<>> weights_;
};

}  // namespace opweave::graph
