#include "support.hpp"

#include <algorithm>
#include <set>

#include "opweave/engine.hpp"

namespace opweave::onnxruntime {
namespace {

/// Whether an array holds this type as ONNX Runtime does, so that the two can share its memory.
bool has_dtype(ONNXTensorElementDataType element) {
  constexpr std::array kShared = {
      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,   ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL};
  return std::ranges::count(kShared, element) > 0;
}

/// Any value that is not a constant may end up on the border of a region.
std::optional<std::string> refusal_of_types(const OrtNode* node) {
  std::vector<const OrtValueInfo*> values = values_read_by(node);
  std::ranges::copy(outputs_of(node), std::back_inserter(values));
  for (const OrtValueInfo* value : values) {
    if (value == nullptr) continue;
    const auto [element, shape] = type_of(value);
    if (element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ||
        (!has_dtype(element) && !is_constant(value)))
      return text("'", name_of(value), "' is not a tensor of one of opweave's dtypes");
    if (shape.size() > kMaxRank)
      return text("'", name_of(value), "' has more than ", kMaxRank, " axes");
  }
  return std::nullopt;
}

std::optional<std::string_view> option_in(const OrtValueInfo* value) {
  if (!is_constant(value)) return std::nullopt;
  const auto [element, shape] = type_of(value);
  if (Dims(shape).product() > std::int64_t{kLargestOption}) return std::nullopt;
  const std::string_view bytes = bytes_of(get(api->ValueInfo_GetInitializerValue, value));
  return bytes.size() <= kLargestOption ? std::optional(bytes) : std::nullopt;
}

std::string key_of(const OrtNode* node) {
  std::string key = signature_of(node);
  for (const OrtValueInfo* value : inputs_of(node)) {
    key += ';';
    if (value == nullptr) continue;
    const auto [element, shape] = type_of(value);
    key += text(int{element}, is_constant(value) ? " constant " : " ", join(shape), ":");
    // A single float, such as a scale, has a different value in each node and decides nothing.
    if (element != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT || !shape.empty())
      key += option_in(value).value_or("");
  }
  for (const OrtValueInfo* value : outputs_of(node)) key += value != nullptr ? '+' : '-';
  return key;
}

/// One node as an engine. It takes large constants as inputs, so that it copies and packs nothing.
class Trial {
 public:
  Trial(const OrtNode* node, const Opsets& opsets, const Policy& policy, bool with_weights)
      : policy_(policy) {
    ModelWriter writer;
    for (const OrtValueInfo* value : operands_of({&node, 1})) {
      const TensorType type = type_of(value);
      if (is_constant(value) && (with_weights || option_in(value) || !has_dtype(type.element))) {
        writer.add_weight(value);
      } else {
        writer.add_input(value);
        shapes_[name_of(value)] = type.shape;
        lacks_weights |= is_constant(value);
      }
    }
    writer.add_node(node);
    for (const OrtValueInfo* value : outputs_of(node)) {
      if (value != nullptr) writer.add_output(value);
    }
    graph_ = writer.load(opsets);
  }

  /// Tries examples for the sizes and the ranks that are unknown, until one compiles. An error that
  /// is no refusal says only that the example was a bad one. Throws the first refusal if no example
  /// compiles.
  void run() const {
    std::optional<Error> refusal;
    for (const int rank : ranks()) {
      for (const std::int64_t size : sizes(rank)) {
        try {
          return Engine(graph_, policy_).warmup(example(rank, size));
        } catch (const Error& error) {
          if (!refusal && is_refusal(error)) refusal = error;
        }
      }
    }
    if (refusal) throw Error(*refusal);
  }

  bool lacks_weights = false;

 private:
  static bool is_refusal(const Error& error) {
    return error.code() == ErrorCode::unsupported || error.code() == ErrorCode::dtype ||
           error.code() == ErrorCode::strict;
  }

  std::vector<int> ranks() const {
    const auto may_be_unknown = [](const auto& input) { return input.second.empty(); };
    if (std::ranges::none_of(shapes_, may_be_unknown)) return {0};
    return {0, 1, 2, 3, 4};
  }

  /// 1 broadcasts, 16 is wider than most windows, and the others may have to match.
  std::vector<std::int64_t> sizes(int rank) const {
    std::vector<std::int64_t> found = {1, 16};
    bool has_unknown = rank > 0;
    for (const auto& [name, shape] : shapes_) {
      for (const std::int64_t size : shape) {
        has_unknown |= size < 0;
        if (size > 1 && std::ranges::count(found, size) == 0) found.push_back(size);
      }
    }
    found.resize(has_unknown ? std::min<std::size_t>(found.size(), 4) : 1);
    return found;
  }

  std::map<std::string, Shape, std::less<>> example(int rank, std::int64_t size) const {
    std::map<std::string, Shape, std::less<>> shapes;
    for (const auto& [name, known] : shapes_) {
      Shape& shape = shapes[name] = known.empty() ? Shape::filled(rank, size) : Shape(known);
      std::ranges::replace_if(shape, [](std::int64_t each) { return each < 0; }, size);
    }
    return shapes;
  }

  const Policy& policy_;
  std::map<std::string, std::vector<std::int64_t>> shapes_;
  Graph graph_;
};

std::optional<std::string> refusal_in_trial(const OrtNode* node, const Opsets& opsets,
                                            const Policy& policy, bool with_weights = false) {
  bool lacks_weights = false;
  try {
    const Trial trial(node, opsets, policy, with_weights);
    lacks_weights = trial.lacks_weights;
    trial.run();
    return std::nullopt;
  } catch (const Error& error) {
    // Some converters take only a constant for their weights.
    if (lacks_weights) return refusal_in_trial(node, opsets, policy, true);
    // The answer also serves other nodes, so it must not name this one.
    const std::string_view message = error.what();
    const std::size_t end = message.starts_with("node '") ? message.find("): ") : std::string::npos;
    return std::string(end == std::string::npos ? message : message.substr(end + 3));
  }
}

}  // namespace

Support::Support(Policy policy) : policy_(std::move(policy)) {
  policy_.threads = 1;
  policy_.tune = false;
  policy_.cache_dir = "";
}

std::optional<std::string> Support::refusal_of(const OrtNode* node, const Opsets& opsets) {
  if (std::optional<std::string> refusal = refusal_of_types(node)) return refusal;
  for (const auto& [attribute, graph] : subgraphs_of(node)) {
    for (const OrtNode* inner : nodes_of(graph)) {
      // A region in it is the result of an earlier refusal, and not its cause.
      if (!provider_of(inner).empty()) continue;
      if (const std::optional<std::string> refusal = refusal_of(inner, opsets))
        return text("in its ", attribute, ", ", get(api->Node_GetOperatorType, inner), ": ",
                    *refusal);
    }
  }
  try {
    const auto [answer, is_new] = answers_.try_emplace(key_of(node));
    if (is_new) answer->second = refusal_in_trial(node, opsets, policy_);
    return answer->second;
  } catch (const Error& error) {
    // ONNX Runtime cannot show some kinds of attribute.
    return error.what();
  }
}

}  // namespace opweave::onnxruntime
