#pragma once

#include "engine/shared_state.hpp"

namespace opweave::graph {

/// Describes the arrays of a run as a signature, and has the output planner check them. It keeps
/// its memory, so that a warm run allocates nothing.
class RunArrays {
 public:
  /// `outputs` is empty if every output is to be new.
  void describe(const SharedState& shared, std::span<const Array> inputs,
                std::span<const Output> outputs);

  Signature signature;

 private:
  void describe_outputs(std::span<const Output> outputs);

  std::vector<Region> inputs_;
  std::vector<Region> destinations_;
  RegionIndex index_;
};

}  // namespace opweave::graph
