// Operators whose results are ordinary arrays or arrays of sizes, so that arithmetic on them runs
// during the trace.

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
  return {broadcast_to(value.reshape({}), sizes_in(c[0]))};
}

Results shape_of(const Call& c) {
  return {to_array(sizes_of(c[0]))
              .slice(0, {c.find<std::int64_t>("start"), c.find<std::int64_t>("end")})};
}

Results count_elements(const Call& c) { return {scalar(sizes_of(c[0]).product())}; }

/// A Range of floats whose ends are not constant. As in `range`, it is computed in f64.
Array computed_sequence(const Call& c) {
  const auto wide = [&](std::size_t i) { return as(c[i].reshape({}), DType::f64); };
  const Size count = size_in(ceil(div(sub(wide(1), wide(0)), wide(2))));
  const Array steps =
      arange(0, bounded("the number of elements", max_of(count, 0), 0), 1, DType::f64);
  return as(add(wide(0), mul(steps, wide(2))), c[0].dtype());
}

Results sequence(const Call& c) {
  const DType dtype = c[0].dtype();
  if (!is_floating(dtype)) return {arange(size_in(c[0]), size_in(c[1]), read_integer(c[2]), dtype)};
  if (!std::ranges::all_of(c.inputs, is_constant)) return {computed_sequence(c)};
  const double start = read_real(c[0]);
  const double limit = read_real(c[1]);
  const double delta = read_real(c[2]);
  // If the steps lead away from the limit, ONNX gives no elements, whereas `range` would throw.
  return {
      range({start, delta > 0 ? std::max(start, limit) : std::min(start, limit), delta, dtype})};
}

Results eye_like(const Call& c) {
  const Sizes shape = sizes_of(c.ranked(0, 2, 2));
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
