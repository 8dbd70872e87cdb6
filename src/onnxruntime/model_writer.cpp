// Each function names the numbers of the fields of onnx.proto that it writes.

#include "model_writer.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "opweave/onnx.hpp"

namespace opweave::onnxruntime {
namespace {

enum : std::uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12 };

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}

std::string field(std::uint64_t number, std::int64_t value) {
  return varint(number << 3) + varint(value);
}

/// A string, a message or a packed list.
std::string field(std::uint64_t number, std::string_view bytes) {
  return (varint((number << 3) | 2) + varint(bytes.size())).append(bytes);
}

std::string value_info(const OrtValueInfo* value,
                       std::optional<std::span<const std::int64_t>> shape) {
  enum : std::uint8_t {
    kName = 1,
    kType = 2,
    kTensor = 1,
    kElement = 1,
    kShape = 2,
    kDim = 1,
    kSize = 1
  };
  std::string tensor = field(kElement, type_of(value).element);
  if (shape) {
    std::string axes;
    for (const std::int64_t size : *shape) axes += field(kDim, size < 0 ? "" : field(kSize, size));
    tensor += field(kShape, axes);
  }
  return field(kName, name_of(value)) + field(kType, field(kTensor, tensor));
}

/// A TensorProto without its name and its data.
std::string tensor_header(const OrtValue* value) {
  enum : std::uint8_t { kDims = 1, kDataType = 2 };
  const TensorType type = type_of(value);
  std::string header = field(kDataType, type.element);
  for (const std::int64_t size : type.shape) header += field(kDims, size);
  return header;
}

std::string bytes_of(const OrtOpAttr* attribute, OrtOpAttrType type) {
  // A call without room fails, and says how much is needed.
  std::size_t size = 0;
  api->ReleaseStatus(api->ReadOpAttr(attribute, type, nullptr, 0, &size));
  std::string bytes(size, '\0');
  if (size > 0) check(api->ReadOpAttr(attribute, type, bytes.data(), size, &size));
  return bytes;
}

// An AttributeProto's types. The field that holds a value is numbered one above the value's type.
enum AttributeType : std::uint8_t {
  kFloat = 1,
  kInt,
  kString,
  kTensor,
  kGraph,
  kFloats,
  kInts,
  kStrings
};

std::string attribute_proto(std::string_view name, AttributeType type, const std::string& value) {
  enum : std::uint8_t { kName = 1, kType = 20 };
  return field(kName, name) + field(kType, type) + value;
}

std::string attribute_proto(std::string_view name, const OrtValue* value) {
  constexpr int kRawData = 9;
  const std::string tensor = tensor_header(value) + field(kRawData, onnxruntime::bytes_of(value));
  return attribute_proto(name, kTensor, field(kTensor + 1, tensor));
}

std::string attribute_proto(const OrtOpAttr* attribute, OrtOpAttrType type) {
  const char* const name = get(api->OpAttr_GetName, attribute);
  if (type == ORT_OP_ATTR_TENSOR) {
    const std::unique_ptr<OrtValue, void (*)(OrtValue*)> value(
        get(api->OpAttr_GetTensorAttributeAsOrtValue, attribute), api->ReleaseValue);
    return attribute_proto(name, value.get());
  }
  const std::string bytes = bytes_of(attribute, type);
  std::string value;
  switch (type) {
    case ORT_OP_ATTR_FLOAT: return attribute_proto(name, kFloat, field(kFloat + 1, bytes));
    case ORT_OP_ATTR_FLOATS: return attribute_proto(name, kFloats, field(kFloats + 1, bytes));
    case ORT_OP_ATTR_STRING: return attribute_proto(name, kString, field(kString + 1, bytes));
    case ORT_OP_ATTR_STRINGS:
      // Each ends with a zero.
      for (std::size_t at = 0; at < bytes.size(); at += std::strlen(&bytes[at]) + 1)
        value += field(kStrings + 1, std::string_view(&bytes[at]));
      return attribute_proto(name, kStrings, value);
    default: break;
  }
  const AttributeType kind = type == ORT_OP_ATTR_INT ? kInt : kInts;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::int64_t)) {
    std::int64_t number = 0;
    std::memcpy(&number, &bytes[at], sizeof number);
    value += field(kind + 1, number);
  }
  return attribute_proto(name, kind, value);
}

}  // namespace

Opsets opsets_of(const OrtGraph* graph) {
  std::vector<const char*> domains(get(api->Graph_GetNumOperatorSets, graph));
  std::vector<std::int64_t> versions(domains.size());
  check(api->Graph_GetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
  Opsets opsets;
  for (std::size_t i = 0; i < domains.size(); ++i) opsets[domains[i]] = versions[i];
  return opsets;
}

std::vector<const OrtValueInfo*> operands_of(std::span<const OrtNode* const> nodes) {
  std::set<std::string> known;
  for (const OrtNode* node : nodes) {
    for (const OrtValueInfo* output : outputs_of(node)) known.insert(name_of(output));
  }
  std::vector<const OrtValueInfo*> operands;
  for (const OrtNode* node : nodes) {
    for (const OrtValueInfo* value : values_read_by(node)) {
      if (known.insert(name_of(value)).second) operands.push_back(value);
    }
  }
  return operands;
}

bool is_constant(const OrtValueInfo* value) {
  return get(api->ValueInfo_IsConstantInitializer, value);
}

std::string signature_of(const OrtNode* node) { return ModelWriter().attributes(node); }

std::string ModelWriter::weight(const OrtValueInfo* value) {
  enum : std::uint8_t { kName = 8, kExternalData = 13, kLocation = 14, kKey = 1, kValue = 2 };
  weights_.push_back(get(api->ValueInfo_GetInitializerValue, value));
  return tensor_header(weights_.back()) + field(kName, name_of(value)) + field(kLocation, 1) +
         field(kExternalData, field(kKey, "location") + field(kValue, text(weights_.size() - 1)));
}

std::string ModelWriter::attributes(const OrtNode* node) {
  enum : std::uint8_t { kOpType = 4, kAttribute = 5, kDomain = 7 };
  std::string proto = field(kOpType, get(api->Node_GetOperatorType, node)) +
                      field(kDomain, get(api->Node_GetDomain, node));
  for (const OrtOpAttr* each : list(api->Node_GetNumAttributes, api->Node_GetAttributes, node)) {
    if (const OrtOpAttrType type = get(api->OpAttr_GetType, each); type != ORT_OP_ATTR_GRAPH)
      proto += field(kAttribute, attribute_proto(each, type));
  }
  for (const auto& [name, graph] : subgraphs_of(node))
    proto += field(kAttribute, attribute_proto(name, kGraph, field(kGraph + 1, subgraph(graph))));
  return proto;
}

std::string ModelWriter::node_proto(const OrtNode* node) {
  enum : std::uint8_t { kNodeInput = 1, kNodeOutput, kName };
  std::string proto = field(kName, get(api->Node_GetName, node)) + attributes(node);
  for (const OrtValueInfo* value : inputs_of(node)) proto += field(kNodeInput, name_of(value));
  for (const OrtValueInfo* value : outputs_of(node)) proto += field(kNodeOutput, name_of(value));
  return proto;
}

std::string ModelWriter::subgraph(const OrtGraph* graph) {
  std::string proto;
  for (const OrtValueInfo* value : list(api->Graph_GetNumInputs, api->Graph_GetInputs, graph))
    proto += field(kInput, value_info(value, {}));
  // A Loop of no trips may go by the shapes of its body's outputs.
  for (const OrtValueInfo* value : list(api->Graph_GetNumOutputs, api->Graph_GetOutputs, graph))
    proto += field(kOutput, value_info(value, type_of(value).shape));
  for (const OrtValueInfo* value :
       list(api->Graph_GetNumInitializers, api->Graph_GetInitializers, graph)) {
    if (!get(api->ValueInfo_IsFromOuterScope, value)) proto += field(kInitializer, weight(value));
  }
  for (const OrtNode* node : nodes_of(graph)) proto += field(kNode, node_proto(node));
  return proto;
}

void ModelWriter::add_input(const OrtValueInfo* value,
                            std::optional<std::span<const std::int64_t>> shape) {
  graph_ += field(kInput, value_info(value, shape));
}

void ModelWriter::add_weight(const OrtValueInfo* value) {
  enum : std::uint8_t { kNodeOutput = 2, kOpType = 4, kAttribute };
  const OrtValue* const tensor = get(api->ValueInfo_GetInitializerValue, value);
  if (onnxruntime::bytes_of(tensor).size() > kLargestOption) {
    graph_ += field(kInitializer, weight(value));
    return;
  }
  // The importer simplifies by a Constant's values. It keeps an initializer open for refitting.
  graph_ += field(kNode, field(kOpType, "Constant") + field(kNodeOutput, name_of(value)) +
                             field(kAttribute, attribute_proto("value", tensor)));
}

void ModelWriter::add_node(const OrtNode* node) { graph_ += field(kNode, node_proto(node)); }

void ModelWriter::add_output(const OrtValueInfo* value) {
  graph_ += field(kOutput, value_info(value, {}));
}

Graph ModelWriter::load(const Opsets& opsets) const {
  enum : std::uint8_t { kMainGraph = 7, kOpset = 8, kDomain = 1, kVersion = 2 };
  std::string model = field(kMainGraph, graph_);
  for (const auto& [domain, version] : opsets)
    model += field(kOpset, field(kDomain, domain) + field(kVersion, version));
  Graph graph = onnx::parse_with_data(model, [&](const std::string& location) {
    return onnxruntime::bytes_of(weights_.at(std::stoul(location)));
  });
  // A region's engine is never saved, and the source holds the constants of subgraphs again.
  graph.source.reset();
  return graph;
}

}  // namespace opweave::onnxruntime
