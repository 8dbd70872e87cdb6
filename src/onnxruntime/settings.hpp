#pragma once

#include "api.hpp"
#include "opweave/engine.hpp"

namespace opweave::onnxruntime {

inline constexpr const char* kProviderName = "OpweaveExecutionProvider";

/// A session's provider options: the fields of the policy, and the engine's limits.
struct Settings {
  /// Throws for an option that does not exist, or whose text is not of its type.
  explicit Settings(const OrtSessionOptions* session);

  Policy policy;
  EngineOptions engine;
};

}  // namespace opweave::onnxruntime
