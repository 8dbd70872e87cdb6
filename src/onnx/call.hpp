#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "opweave/array.hpp"
#include "opweave/extend/text.hpp"

/// What an ONNX operator is written against. It calls opweave's operators on arrays, which may be
/// symbolic or ordinary, and whose dtypes and shapes are always known. The model's interpreter adds
/// the node's name and operator to any error.
namespace opweave::onnx {

struct Subgraph;

using Attribute =
    std::variant<std::int64_t, double, std::string, Array, std::vector<std::int64_t>,
                 std::vector<double>, std::vector<std::string>, std::shared_ptr<const Subgraph>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;
using Results = std::vector<Array>;

/// One node with its inputs.
struct Call {
  bool has(std::size_t i) const { return i < inputs.size() && inputs[i]; }
  /// Throws if it was left out.
  const Array& operator[](std::size_t i) const {
    if (!has(i)) fail(ErrorCode::invalid_argument, "input ", i, " is missing");
    return inputs[i];
  }
  /// No array if it was left out.
  Array optional(std::size_t i) const { return has(i) ? inputs[i] : Array(); }
  bool wants(std::size_t output) const {
    return output < outputs.size() && !outputs[output].empty();
  }

  /// Throws if the attribute is of another type.
  template <class T>
  std::optional<T> find(std::string_view name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) return std::nullopt;
    if (const T* value = std::get_if<T>(&found->second)) return *value;
    fail(ErrorCode::invalid_argument, "the attribute ", name, " is of the wrong type");
  }
  template <class T>
  T required(std::string_view name) const {
    if (std::optional<T> value = find<T>(name)) return *std::move(value);
    fail(ErrorCode::invalid_argument, "the attribute ", name, " is missing");
  }
  std::int64_t integer(std::string_view name, std::int64_t usual) const {
    return find<std::int64_t>(name).value_or(usual);
  }
  bool flag(std::string_view name, bool usual = false) const {
    return integer(name, usual ? 1 : 0) != 0;
  }
  double real(std::string_view name, double usual) const {
    return find<double>(name).value_or(usual);
  }
  std::string string(std::string_view name, const char* usual) const {
    return find<std::string>(name).value_or(usual);
  }
  std::optional<Dims> dims(std::string_view name) const {
    const auto values = find<std::vector<std::int64_t>>(name);
    return values ? std::optional(Dims(*values)) : std::nullopt;
  }

  /// The version of the operator's domain that the model imports.
  std::int64_t opset;
  const Attributes& attributes;
  std::span<const Array> inputs;
  /// Their names. One that is not wanted has none.
  std::span<const std::string> outputs;
};

/// Gives an array for each output up to the last that is wanted.
using Operator = std::function<Results(const Call&)>;
using Operators = std::map<std::string, Operator, std::less<>>;

/// For what is valid ONNX and cannot be done here.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... what) {
  fail(ErrorCode::unsupported, what..., " is not supported");
}

/// An input's elements. This makes a program depend on them, so it is only for shapes, axes and the
/// like.
inline Dims read_dims(const Array& array) { return Dims(array.to_vector<std::int64_t>()); }

/// An array without axes, of the dtype of `like`.
inline Array scalar_like(const Array& like, double value) {
  return Array::from_values<double>({}, {value}).astype(like.dtype());
}

/// Counted from the front. Throws unless it is from `-rank` to `rank - 1`.
inline int checked_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    fail(ErrorCode::invalid_argument, "the axis is ", axis, ", expected one of ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// For a TensorProto.DataType. Refuses one that opweave lacks, by its name.
DType dtype_from(std::int64_t data_type);

// Each family of operators, in src/onnx/operators.
void add_elementwise(Operators& operators);
void add_layers(Operators& operators);
void add_shapes(Operators& operators);

}  // namespace opweave::onnx
