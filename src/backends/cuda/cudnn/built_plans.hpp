#pragma once

#include <memory>
#include <span>
#include <string>

#include "backends/cuda/cudnn/bound_graph.hpp"
#include "backends/cuda/cudnn/frontend.hpp"

namespace opweave::cudnn {

/// cuDNN's plans for the graphs of one recipe. Building them may take seconds, so problems with the
/// same graphs and engines share them, as all lengths in one bucket of attention do.
///
/// They are held only as bytes, because a plan of cuDNN's may not run on two threads at once. Each
/// context loads its own from those bytes, which compiles nothing.
struct BuiltPlans {
  /// Builds the plans, or checks and adopts an earlier `serialized` form of them.
  static std::shared_ptr<const BuiltPlans> of(std::span<const BoundGraph> graphs, Gpu gpu,
                                              std::span<const Engine> engines,
                                              const std::string* serialized = nullptr);

  /// An estimate of the bytes that the plans keep alive once a context has loaded them.
  std::int64_t footprint() const;

  std::string serialized;
  std::int64_t count = 0;
  bool tensor_cores = false;
  bool nondeterministic = false;
  /// The graphs run one after the other, and share this many bytes.
  std::int64_t workspace = 0;
};

/// Runs the plans in a call's stream. It keeps the loaded ones in the call's state.
void run(const std::shared_ptr<const BuiltPlans>& plans, std::span<const BoundGraph> graphs,
         const Arguments& arguments, void* workspace);

}  // namespace opweave::cudnn
