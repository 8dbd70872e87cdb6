#pragma once

#include <map>
#include <span>

#include "api.hpp"

/// Writes nodes of ONNX Runtime's graph as an ONNX model, for the importer to read. So the provider
/// has no converters of its own. Weights are not copied: the model names them as external data.
namespace opweave::onnxruntime {

/// A constant of up to so many bytes may be an option, such as a list of axes.
inline constexpr std::size_t kLargestOption = 128;

/// The version of each domain.
using Opsets = std::map<std::string, std::int64_t>;

Opsets opsets_of(const OrtGraph* graph);

/// The distinct values that the nodes read and do not compute, in the order of their first use.
std::vector<const OrtValueInfo*> operands_of(std::span<const OrtNode* const> nodes);

bool is_constant(const OrtValueInfo* value);

/// The node as a NodeProto without any names, so that equal calls give equal bytes.
std::string signature_of(const OrtNode* node);

class ModelWriter {
 public:
  /// An input of any shape, unless one is given.
  void add_input(const OrtValueInfo* value,
                 std::optional<std::span<const std::int64_t>> shape = {});
  void add_weight(const OrtValueInfo* value);
  void add_node(const OrtNode* node);
  void add_output(const OrtValueInfo* value);

  /// Has the importer read the model. It copies the weights.
  Graph load(const Opsets& opsets) const;

 private:
  friend std::string signature_of(const OrtNode* node);

  std::string weight(const OrtValueInfo* value);
  std::string attributes(const OrtNode* node);
  std::string node_proto(const OrtNode* node);
  std::string subgraph(const OrtGraph* graph);

  std::string graph_;
  /// The location of each weight's data is its index here.
  std::vector<const OrtValue*> weights_;
};

}  // namespace opweave::onnxruntime
