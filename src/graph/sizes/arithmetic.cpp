// An operator that only moves elements is run for real, on arrays of positions in a list of sizes.
// Broadcasting is done in the same way.

#include "graph/sizes/arithmetic.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "graph/ir/encoding.hpp"
#include "opweave/error.hpp"
#include "opweave/ops/indexing.hpp"
#include "runtime/array_views.hpp"

namespace opweave::graph {
namespace {

using Elements = std::span<const Size>;
using Formula = Size (*)(Elements);

Size is_nonzero(const Size& size) { return 1 - is_zero(size); }

/// Integer division in an array truncates, whereas that of sizes rounds down.
Size truncated_quotient(const Size& a, const Size& b) {
  return (a < 0) == (b < 0) ? a / b : -(-a / b);
}

const std::map<std::string_view, Formula>& formulas() {
  static const std::map<std::string_view, Formula> all = {
      {"abs", [](Elements x) { return max_of(x[0], -x[0]); }},
      {"add", [](Elements x) { return x[0] + x[1]; }},
      {"cast", [](Elements x) { return x[0]; }},
      {"copy", [](Elements x) { return x[0]; }},
      {"div", [](Elements x) { return truncated_quotient(x[0], x[1]); }},
      {"equal", [](Elements x) { return is_zero(x[0] - x[1]); }},
      {"fmod", [](Elements x) { return x[0] - (truncated_quotient(x[0], x[1]) * x[1]); }},
      {"greater", [](Elements x) { return is_negative(x[1] - x[0]); }},
      {"greater_equal", [](Elements x) { return 1 - is_negative(x[0] - x[1]); }},
      {"less", [](Elements x) { return is_negative(x[0] - x[1]); }},
      {"less_equal", [](Elements x) { return 1 - is_negative(x[1] - x[0]); }},
      {"logical_and", [](Elements x) { return is_nonzero(x[0]) * is_nonzero(x[1]); }},
      {"logical_not", [](Elements x) { return is_zero(x[0]); }},
      {"logical_or", [](Elements x) { return 1 - (is_zero(x[0]) * is_zero(x[1])); }},
      {"maximum", [](Elements x) { return max_of(x[0], x[1]); }},
      {"minimum", [](Elements x) { return min_of(x[0], x[1]); }},
      {"mul", [](Elements x) { return x[0] * x[1]; }},
      {"neg", [](Elements x) { return -x[0]; }},
      {"not_equal", [](Elements x) { return is_nonzero(x[0] - x[1]); }},
      {"remainder", [](Elements x) { return x[0] % x[1]; }},
      {"sub", [](Elements x) { return x[0] - x[1]; }},
      {"where", [](Elements x) { return (x[0] * x[1]) + ((1 - x[0]) * x[2]); }},
  };
  return all;
}

/// For each reduction, the formula that joins two elements.
const std::map<std::string_view, std::string_view>& reductions() {
  static const std::map<std::string_view, std::string_view> all = {
      {"all", "logical_and"}, {"any", "logical_or"}, {"max", "maximum"},
      {"min", "minimum"},     {"prod", "mul"},       {"sum", "add"}};
  return all;
}

bool only_moves(const OpDef& op) {
  return op.name == "concat" || op.name == "index_select" || op.name == "gather" ||
         op.name == "index_put";
}

/// Appends the array's elements to `pool`, and gives an array of their positions there.
Array positions_in(Sizes& pool, const SizeArray& array) {
  std::vector<std::int64_t> positions(array.elements.size());
  std::iota(positions.begin(), positions.end(), pool.size());
  pool.append(array.elements);
  return Array::from_values(array.spec.shape, positions);
}

Sizes picked_from(const Sizes& pool, const Array& positions) {
  Sizes picked;
  for (const std::int64_t i : positions.to_vector<std::int64_t>())
    picked.push_back(pool[static_cast<int>(i)]);
  return picked;
}

std::optional<Sizes> moved(const OpDef& op, OptionsView options,
                           std::span<const SizeArray> inputs) {
  if (op.name == "index_put" && options.as<ScatterOptions>().reduction != ScatterReduction::none)
    return std::nullopt;
  Sizes pool;
  std::vector<Array> arrays;
  for (const SizeArray& input : inputs) {
    const bool is_index =
        op.inputs[std::min(arrays.size(), op.inputs.size() - 1)].name == "indices";
    if (is_index && input.elements.is_symbolic()) return std::nullopt;
    arrays.push_back(is_index ? example_of(input) : positions_in(pool, input));
  }
  const Output fresh;
  Array result;
  invoke({op, arrays, options, {&fresh, 1}}, {&result, 1});
  return picked_from(pool, result);
}

Sizes mapped(Formula formula, std::span<const SizeArray> inputs, const Shape& shape) {
  std::vector<Sizes> columns;
  for (const SizeArray& input : inputs)
    columns.push_back(compute({views::Recipe::Kind::broadcast, shape}, input).elements);
  Sizes results;
  for (int i = 0; i < shape.product(); ++i) {
    std::vector<Size> row;
    row.reserve(columns.size());
    for (const Sizes& column : columns) row.push_back(column[i]);
    results.push_back(formula(row));
  }
  return results;
}

std::optional<Sizes> elements_for(const OpDef& op, OptionsView options,
                                  std::span<const SizeArray> inputs, const Shape& shape) {
  if (only_moves(op)) return moved(op, options, inputs);
  if (formulas().contains(op.name)) return mapped(formulas().at(op.name), inputs, shape);
  const Sizes& terms = inputs[0].elements;
  if (shape.product() != 1 || terms.empty()) return std::nullopt;
  Size total = terms[0];
  for (const Size& term : terms.from(1))
    total = formulas().at(reductions().at(op.name))(std::array{total, term});
  return Sizes{total};
}

}  // namespace

bool may_hold_sizes(const Type& type) {
  return (type.dtype == DType::i64 || type.dtype == DType::i32 || type.dtype == DType::boolean) &&
         !type.shape.is_symbolic() && type.shape.product() <= SizeArray::kLargest;
}

Sizes elements_of(const Array& array) {
  // Not `to_vector`, which would count as a call in the run that reads these.
  const Array plain = plain_on_cpu(array);
  Sizes elements;
  const auto read_as = [&]<class T>(T element) {
    for (std::int64_t i = 0; i < plain.size(); ++i) {
      std::memcpy(&element, plain.data() + (i * sizeof element), sizeof element);
      elements.push_back(element);
    }
  };
  switch (plain.dtype()) {
    case DType::i64: read_as(std::int64_t{}); break;
    case DType::i32: read_as(std::int32_t{}); break;
    case DType::s8: read_as(std::int8_t{}); break;
    default: read_as(std::uint8_t{});
  }
  return elements;
}

Array example_of(const SizeArray& array) {
  std::vector<std::int64_t> numbers;
  for (const Size& element : array.elements) numbers.push_back(element.example());
  const Array wide = Array::from_values(array.spec.shape, numbers);
  return array.spec.dtype == DType::i64 ? wide : wide.astype(array.spec.dtype);
}

bool computes_on_sizes(const OpDef& op) {
  return only_moves(op) || formulas().contains(op.name) || reductions().contains(op.name);
}

std::optional<SizeArray> compute(const OpDef& op, OptionsView options,
                                 std::span<const SizeArray> inputs) {
  std::vector<Descriptor> descriptors;
  for (const SizeArray& input : inputs)
    descriptors.emplace_back(input.spec.dtype, input.spec.shape);
  const Spec spec = infer(op, descriptors, options).at(0).value();
  if (!may_hold_sizes(spec)) return std::nullopt;
  try {
    std::optional<Sizes> elements = elements_for(op, options, inputs, spec.shape);
    if (!elements) return std::nullopt;
    for (Size& element : *elements) {
      const SizeExpression* const e = element.expression();
      if (spec.dtype == DType::boolean && (e == nullptr || e->range.low < 0 || e->range.high > 1))
        element = is_nonzero(element);
      using Limits = std::numeric_limits<std::int32_t>;
      if (spec.dtype == DType::i32 && (element < Limits::min() || element > Limits::max()))
        return std::nullopt;
    }
    return SizeArray{spec, *std::move(elements)};
  } catch (const Error& error) {
    // What overflows or divides by zero is left to the operator, which has its own answer for that.
    if (error.code() == ErrorCode::out_of_memory) throw;
    return std::nullopt;
  }
}

SizeArray compute(const views::Recipe& recipe, const SizeArray& input) {
  Sizes pool;
  const Array view = view_or_copy(positions_in(pool, input), recipe);
  return {{input.spec.dtype, view.shape()}, picked_from(pool, view)};
}

}  // namespace opweave::graph
