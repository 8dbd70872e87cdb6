#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backends/cuda/cudnn/graph.hpp"

struct cudnnContext;  // NOLINT(readability-identifier-naming)

/// All that we ask of cudnn-frontend. Planning needs a device's properties, and no handle.
namespace opweave::cudnn {

struct Gpu {
  int index;
  /// 90 for sm_90.
  int architecture;
};

struct Engine {
  std::int64_t id = 0;
  /// Values by cudnnBackendKnobType_t.
  std::map<int, std::int64_t> knobs;

  bool operator==(const Engine&) const = default;
};

/// What cuDNN's numerical notes say of an engine.
struct Notes {
  bool tensor_cores = false;
  /// It narrows its sums, or takes a transform (FFT, Winograd) that loses digits and carries a NaN
  /// to other windows.
  bool inexact = false;
  /// It converts f32 inputs to a half type.
  bool narrows_inputs = false;
  bool nondeterministic = false;
};

struct Offer {
  Engine engine;
  Notes notes;
};

enum class Advice : std::uint8_t { heuristics, fallbacks };

/// The engines that cuDNN offers for a graph, with its best guess first. There may be none.
/// Declines a graph that cuDNN rejects.
std::vector<Offer> engines_for(const Graph& graph, Gpu gpu, Advice advice,
                               std::optional<std::int64_t> workspace_limit);

struct BuiltPlan {
  std::string bytes;
  Notes notes;
};

/// Builds and serializes an execution plan. That takes up to seconds for an engine that is compiled
/// at run time.
BuiltPlan build_plan(const Graph& graph, Gpu gpu, const Engine& engine);

/// Gives the workspace that a built plan needs. Throws if it is for another GPU, driver or cuDNN.
std::int64_t reload_plan(std::string_view bytes, Gpu gpu);

/// A built plan, deserialized and ready to run. Only one thread at a time may run it.
class LivePlan {
 public:
  LivePlan(std::string_view bytes, cudnnContext* handle);
  ~LivePlan();

  /// `data` has an entry for each of the graph's tensors.
  void run(cudnnContext* handle, std::span<void* const> data, void* workspace);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace opweave::cudnn
