#pragma once

#include "core/layout/region_index.hpp"
#include "engine/shared_state.hpp"

namespace opweave::graph {

/// Checks the arrays of a run, and describes them as a signature. It keeps its memory, so that a
/// warm run allocates nothing.
class RunArrays {
 public:
  /// `outputs` is empty if every output is to be new.
  void describe(const SharedState& shared, std::span<const Array> inputs,
                std::span<const Array> outputs);

  Signature signature;

 private:
  void check_apart(std::span<const Array> outputs);
  void find_overlaps(std::span<const Array> inputs, std::span<const Array> outputs);

  RegionIndex index_;
};

}  // namespace opweave::graph
