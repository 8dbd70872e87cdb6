#pragma once

#include "graph/lower/program.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// Checks what is not in a signature: the number of inputs, the devices and the requests.
void check_arrays(const Graph& graph, Device device, std::span<const Array> inputs,
                  std::span<const Output> outputs);

/// Describes the arrays of a run as a signature, and has the output planner check them. It keeps
/// its memory, so that a warm run allocates nothing.
class RunArrays {
 public:
  /// `outputs` is empty if every output is to be new.
  void describe(std::span<const Array> inputs, std::span<const Output> outputs);

  Signature signature;

 private:
  void describe_outputs(std::span<const Output> outputs);

  std::vector<Region> inputs_;
  std::vector<Region> destinations_;
  RegionIndex index_;
};

}  // namespace opweave::graph
