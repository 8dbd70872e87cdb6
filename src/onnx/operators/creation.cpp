// Operators whose results are ordinary arrays, so that arithmetic on them runs during the trace.

#include <algorithm>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::onnx {
namespace {

template <class T>
Array vector_of(const std::vector<T>& values) {
  return Array::from_values<T>(std::ssize(values), values);
}

Results constant(const Call& c) {
  if (const auto value = c.find<std::int64_t>("value_int")) return {scalar(*value)};
  if (const auto values = c.find<Integers>("value_ints")) return {vector_of(*values)};
  if (const auto value = c.find<double>("value_float"))
    return {Array::from_values({}, {static_cast<float>(*value)})};
  if (const auto values = c.find<std::vector<double>>("value_floats"))
    return {as(vector_of(*values), DType::f32)};
  if (c.attributes.contains("value_string")) refuse("the data type string");
  return {c.required<Array>("value")};
}

Results constant_of_shape(const Call& c) {
  const Array value = c.find<Array>("value").value_or(Array::from_values({}, {0.0F}));
  return {value.reshape({}).broadcast_to(Shape(read_integers(c[0])))};
}

Results shape_of(const Call& c) {
  const Shape& shape = c[0].shape();
  const Array sizes = vector_of(Integers(shape.begin(), shape.end()));
  return {sizes.slice(0, {c.find<std::int64_t>("start"), c.find<std::int64_t>("end")})};
}

Results count_elements(const Call& c) { return {scalar(c[0].size())}; }

/// The limit to give to `range`. If the steps lead away from the limit, ONNX gives no elements,
/// whereas `range` would throw.
template <class T>
T reachable(T start, T limit, T delta) {
  return delta > 0 ? std::max(start, limit) : std::min(start, limit);
}

Results sequence(const Call& c) {
  const DType dtype = c[0].dtype();
  if (is_floating(dtype)) {
    const double start = read_real(c[0]);
    const double delta = read_real(c[2]);
    return {range({start, reachable(start, read_real(c[1]), delta), delta, dtype})};
  }
  const std::int64_t start = read_integer(c[0]);
  const std::int64_t delta = read_integer(c[2]);
  return {range({.dtype = dtype,
                 .integers = Dims{start, reachable(start, read_integer(c[1]), delta), delta}})};
}

Results eye_like(const Call& c) {
  const Shape& shape = c.ranked(0, 2, 2).shape();
  const std::optional<std::int64_t> type = c.find<std::int64_t>("dtype");
  const Array diagonals = sub(positions(shape[1]), positions(shape[0], 1));
  return {as(equal(diagonals, scalar(c.integer("k", 0))), type ? dtype_from(*type) : c[0].dtype())};
}

}  // namespace

Converters creation_operators() {
  return {
      {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},  {"Range", sequence},
      {"Shape", shape_of},    {"Size", count_elements},
  };
}

}  // namespace opweave::onnx
