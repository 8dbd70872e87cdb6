#pragma once

#include <mutex>
#include <set>

#include "api.hpp"
#include "opweave/engine.hpp"

namespace opweave::onnxruntime {

/// Groups the nodes that are `taken` into as few regions as a topological order allows. No path
/// leaves a region and comes back into it.
std::vector<std::vector<const OrtNode*>> find_regions(const std::vector<const OrtNode*>& nodes,
                                                      const std::vector<bool>& taken);

/// ONNX Runtime's threads for operators, as a pool for an engine. Outside `Region::run` there are
/// none, and tasks run on the caller's.
std::shared_ptr<ThreadPool> host_threads(int size);

/// A region as an engine, with the callbacks through which ONNX Runtime runs it.
class Region : public OrtNodeComputeInfo {
 public:
  /// `fused` is the node that stands for `graph` in the model. `checked` names the values whose
  /// shapes ONNX Runtime checks. For any other, it has only what the model claims.
  Region(const OrtGraph* graph, const OrtNode* fused, const std::set<std::string>& checked,
         const Policy& policy, const EngineOptions& options);

 private:
  /// Several threads may call it at once.
  void run(OrtKernelContext* context);
  Engine take_engine();

  /// For each of the engine's inputs, its position among those of the fused node.
  std::vector<std::size_t> positions_;
  std::optional<Engine> original_;
  std::once_flag has_run_;
  std::mutex mutex_;
  /// The clones that no run is using.
  std::vector<Engine> idle_;
};

}  // namespace opweave::onnxruntime
