#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"

/// ONNX Runtime's C interface, with exceptions and containers.
namespace opweave::onnxruntime {

/// The version of the interface that ONNX Runtime 1.23 has. Nothing later is used.
inline constexpr std::uint32_t kApiVersion = 23;

/// The host's functions. It is set when the library is registered.
inline const OrtApi* api = nullptr;

/// Throws if `status` is a failure, and releases it.
inline void check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api->GetErrorMessage(status);
  api->ReleaseStatus(status);
  fail(ErrorCode::invalid_argument, message);
}

/// Runs the body of a callback, and turns an exception into a status.
template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    const auto* const ours = dynamic_cast<const Error*>(&error);
    const bool is_callers = ours != nullptr && (ours->code() == ErrorCode::invalid_argument ||
                                                ours->code() == ErrorCode::shape);
    return api->CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL,
                             text("opweave: ", error.what()).c_str());
  }
}

/// The result of a function that writes it through its last parameter.
template <class Object, class T>
T get(OrtStatus* (*function)(const Object*, T*) noexcept, const Object* object) {
  T result{};
  check(function(object, &result));
  return result;
}

/// A list that one function counts and another fills.
template <class Object, class T>
std::vector<T> list(OrtStatus* (*count)(const Object*, std::size_t*) noexcept,
                    OrtStatus* (*fill)(const Object*, T*, std::size_t) noexcept,
                    const Object* object) {
  std::vector<T> items(get(count, object));
  if (!items.empty()) check(fill(object, items.data(), items.size()));
  return items;
}

inline std::vector<const OrtNode*> nodes_of(const OrtGraph* graph) {
  return list(api->Graph_GetNumNodes, api->Graph_GetNodes, graph);
}

/// An input or an output that is left out is null.
inline std::vector<const OrtValueInfo*> inputs_of(const OrtNode* node) {
  return list(api->Node_GetNumInputs, api->Node_GetInputs, node);
}
inline std::vector<const OrtValueInfo*> outputs_of(const OrtNode* node) {
  return list(api->Node_GetNumOutputs, api->Node_GetOutputs, node);
}

/// The node's inputs and the outer values that its subgraphs read. None is null.
inline std::vector<const OrtValueInfo*> values_read_by(const OrtNode* node) {
  std::vector<const OrtValueInfo*> values = inputs_of(node);
  const auto captured = list(api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs, node);
  values.insert(values.end(), captured.begin(), captured.end());
  std::erase(values, nullptr);
  return values;
}

/// The provider that has taken the node, or "".
inline std::string_view provider_of(const OrtNode* node) {
  const char* const name = get(api->Node_GetEpName, node);
  return name != nullptr ? name : "";
}

inline std::string name_of(const OrtValueInfo* value) {
  return value != nullptr ? get(api->GetValueInfoName, value) : "";
}

struct NamedSubgraph {
  const char* attribute;
  const OrtGraph* graph;
};

inline std::vector<NamedSubgraph> subgraphs_of(const OrtNode* node) {
  std::vector<const OrtGraph*> graphs(get(api->Node_GetNumSubgraphs, node));
  std::vector<const char*> names(graphs.size());
  if (!graphs.empty())
    check(api->Node_GetSubgraphs(node, graphs.data(), graphs.size(), names.data()));
  std::vector<NamedSubgraph> named;
  named.reserve(graphs.size());
  for (std::size_t i = 0; i < graphs.size(); ++i) named.push_back({names[i], graphs[i]});
  return named;
}

/// The type of a tensor. A size that ONNX Runtime does not know is negative.
struct TensorType {
  TensorType() = default;
  explicit TensorType(const OrtTensorTypeAndShapeInfo* info)
      : element(get(api->GetTensorElementType, info)),
        shape(list(api->GetDimensionsCount, api->GetDimensions, info)) {}

  ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  /// Before a run, an unknown rank looks like a scalar's.
  std::vector<std::int64_t> shape;
};

/// Its element type is undefined if the value is no tensor.
inline TensorType type_of(const OrtValueInfo* value) {
  const OrtTypeInfo* const type = get(api->GetValueInfoTypeInfo, value);
  const OrtTensorTypeAndShapeInfo* const info =
      type != nullptr && get(api->GetOnnxTypeFromTypeInfo, type) == ONNX_TYPE_TENSOR
          ? get(api->CastTypeInfoToTensorInfo, type)
          : nullptr;
  return info != nullptr ? TensorType(info) : TensorType();
}

inline TensorType type_of(const OrtValue* value) {
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> info(
      get(api->GetTensorTypeAndShape, value), api->ReleaseTensorTypeAndShapeInfo);
  return TensorType(info.get());
}

inline std::string_view bytes_of(const OrtValue* value) {
  return {static_cast<const char*>(get(api->GetTensorData, value)),
          get(api->GetTensorSizeInBytes, value)};
}

}  // namespace opweave::onnxruntime
