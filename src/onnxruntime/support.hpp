#pragma once

#include "model_writer.hpp"
#include "opweave/policy.hpp"

namespace opweave::onnxruntime {

/// Decides which nodes opweave takes. It compiles each node alone, for examples of its inputs, so
/// whatever the importer or the kernels refuse is known before a region is claimed.
class Support {
 public:
  explicit Support(Policy policy);

  /// Why the node stays in ONNX Runtime, or nothing if it need not.
  std::optional<std::string> refusal_of(const OrtNode* node, const Opsets& opsets);

 private:
  Policy policy_;
  /// By all that a trial depends on. Most of a model's nodes repeat an earlier one.
  std::map<std::string, std::optional<std::string>> answers_;
};

}  // namespace opweave::onnxruntime
