#pragma once

#include <optional>
#include <span>

#include "model.hpp"
#include "opweave/extend/importing.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/conv.hpp"
#include "opweave/ops/reduce.hpp"

/// The interface for converters, each of which implements one ONNX operator. A converter calls
/// opweave's operators on arrays, which may be symbolic or ordinary. The interpreter adds the
/// node's name and operator to any error.
///
/// A converter takes shapes from `sizes_of` and lists of sizes from `sizes_in`, so that one trace
/// serves every shape. `Array::shape` is right too, but the model is then traced for each shape.
namespace opweave::onnx {

using Results = std::vector<Array>;
using Integers = std::vector<std::int64_t>;

/// A sequence, or without `items` an empty optional. Among the values of a graph, an array stands
/// for it, which only the converters in containers.cpp look into.
struct Container {
  Array handle;
  std::optional<Results> items;
};

/// A converter's view of the graph or function body that its node is in.
class Scope {
 public:
  using Interpret = decltype(ControlFlow::interpret);

  /// Runs a subgraph in the present trace. It sees this block's values.
  virtual Results run(const Block& block, std::span<const Array> inputs) const = 0;
  /// Has each run call `interpret` on the operands, with these subgraphs as its bodies. If they
  /// read only constants and `may_unroll`, it is called now instead, and the engine folds what it
  /// computes. So it is if a container passes into or out of a body.
  virtual Results in_each_run(const std::vector<Subgraph>& bodies, const Results& operands,
                              const Interpret& interpret, bool may_unroll) const = 0;
  /// Whether `array` is an ordinary array or a weight, and so the same in every run.
  virtual bool is_constant(const Array& array) const = 0;
  /// The handle of a new container.
  virtual Array contain(std::optional<Results> items) const = 0;
  /// The container that `array` stands for, or null for a tensor.
  virtual const Container* container(const Array& array) const = 0;

 protected:
  ~Scope() = default;
};

/// One node with its inputs.
struct Call {
  bool has(std::size_t i) const { return i < inputs.size() && inputs[i]; }
  /// Input `i`. Throws if it was left out.
  const Array& operator[](std::size_t i) const;
  /// Input `i`. Also throws unless its rank is from `least` to `most`.
  const Array& ranked(std::size_t i, int least, int most = kMaxRank) const;
  /// Input `i`, or no array if it was left out.
  Array optional(std::size_t i) const { return has(i) ? inputs[i] : Array(); }
  /// The inputs from `first` on, none of which may be left out.
  Results from(std::size_t first) const;
  bool wants(std::size_t output) const {
    return output < outputs.size() && !outputs[output].empty();
  }

  /// The attribute `name`, if the node has it. Throws if it is of another type.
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
  std::int64_t integer(std::string_view name, std::int64_t usual) const;
  bool flag(std::string_view name, bool usual = false) const;
  double real(std::string_view name, double usual) const;
  /// The position of a string attribute's value among `names`. The first name is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> names) const;
  /// The attribute "axis" as a non-negative axis of input 0.
  int axis(std::int64_t usual) const;
  /// A list that is an attribute in older opsets, and this input in newer ones.
  std::optional<Integers> list(std::string_view name, std::size_t input) const;
  /// The same for a list that may be symbolic.
  std::optional<Sizes> sizes(std::string_view name, std::size_t input) const;

  /// The version of the default domain that the model imports.
  std::int64_t opset;
  const Attributes& attributes;
  std::span<const Array> inputs;
  /// The outputs' names. An output that is not wanted has an empty name.
  std::span<const std::string> outputs;
  const Scope& scope;
};

/// A converter. It gives an array for each output up to the last that is wanted.
using Operator = Results (*)(const Call&);
using Operators = std::map<std::string, Operator, std::less<>>;
using Converters = std::vector<std::pair<const char*, Operator>>;

/// Every converter in the folder `operators`, by the name of its ONNX operator. Each function below
/// lists those of one file.
const Operators& operators();
Converters activation_operators();
Converters arithmetic_operators();
Converters attention_operators();
Converters container_operators();
Converters control_operators();
Converters creation_operators();
Converters fourier_operators();
Converters gemm_operators();
Converters indexing_operators();
Converters integer_operators();
Converters lowbit_operators();
Converters microsoft_attention_operators();
Converters microsoft_encoder_operators();
Converters microsoft_fused_operators();
Converters microsoft_quantized_operators();
Converters norm_operators();
Converters quantized_operators();
Converters random_operators();
Converters recurrent_operators();
Converters reduction_operators();
Converters resize_operators();
Converters sampling_operators();
Converters shape_operators();
Converters vision_operators();
Converters conv_pool_operators();

/// The attributes of a convolution of input 0 by these weights.
ConvOptions conv_options(const Call& c, const Array& weights);

/// Throws for something that is valid ONNX but that opweave does not support.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... what) {
  fail(ErrorCode::unsupported, what..., " is not supported");
}

template <class... Parts>
[[noreturn]] void invalid(const Parts&... what) {
  fail(ErrorCode::invalid_argument, what...);
}

/// Throws unless the list `name`, which has `count` values, has `expected` values.
void expect_count(std::string_view name, std::size_t count, std::size_t expected);
/// The upper bound on sizes in options, so that multiplying two of them cannot overflow.
inline constexpr std::int64_t kGreatestSize = (std::int64_t{1} << 31) - 1;
/// Returns `value`. Throws unless it is from `least` to kGreatestSize.
std::int64_t bounded(std::string_view name, std::int64_t value, std::int64_t least);
Size bounded(std::string_view name, const Size& value, std::int64_t least);
/// The attribute `name`: `count` values, each at least `least`, which is also their default.
Dims per_axis(const Call& c, std::string_view name, int count, std::int64_t least);
/// `axis` as a non-negative axis. Throws unless it is from `-rank` to `rank - 1`.
int checked_axis(std::int64_t axis, int rank);
/// `checked_axis` of each axis, none of which may repeat. Gives every axis if there is no list.
Dims checked_axes(const std::optional<Integers>& axes, int rank);

/// The elements of a short list. If they come from data, each run reads them.
Sizes sizes_in(const Array& array);
Size size_in(const Array& array);

// These tie the trace to the array's values, so they are only for options such as axes.
Integers read_integers(const Array& array);
std::vector<double> read_reals(const Array& array);
std::int64_t read_integer(const Array& array);
double read_real(const Array& array);

/// The first result of an operator, with symbolic sizes for some of its options.
Array call_with_sizes(std::string_view op, const Results& inputs, OptionsView options,
                      const std::vector<SizeOption>& sizes);
bool is_empty(const Array& x);

/// An array without axes, of the dtype of `like`.
Array scalar_like(const Array& like, double value);
Array scalar(const Size& value);
/// The least or the greatest value of the dtype of `like`.
Array extreme_like(const Array& like, bool greatest);
/// The i64 positions on an axis of this size, with `axes_after` more axes of size 1.
Array positions(const Size& size, int axes_after = 0);
/// `x` cast to `dtype`, or `x` itself if it already has that dtype.
Array as(const Array& x, DType dtype);
/// `x` as f32 if it has a half type, so that a formula of several steps rounds only once.
Array widened(const Array& x);
/// As `widened`, and f64 for an integer.
Array as_real(const Array& x);
/// A power of two for each group of elements that `along` reduces, with the reduced axes kept. The
/// group times its factor can be squared and summed without overflow or underflow.
Array safe_scale(const Array& x, const ReduceOptions& along);
/// `sqrt(sum(x * x))` of floats, correct wherever the result itself is in range.
Array euclidean_norm(const Array& x, const ReduceOptions& along);
Array unsqueezed(const Array& x, int axis);
/// `x` as a matrix: the axes before `axis` become the rows, and the others the columns.
Array flattened(const Array& x, int axis);
/// Stacks the arrays along a new axis.
Array stacked(Results arrays, int axis);

}  // namespace opweave::onnx
