#include "call.hpp"

#include <algorithm>
#include <limits>

#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::onnx {
namespace {

/// Refuses a list of options that is too long to read. Even a small model can declare a list of any
/// length, or make one by broadcasting.
Array short_list(const Array& array) {
  constexpr std::int64_t kLongest = 65536;
  if (array.size() > kLongest)
    refuse("a list of ", array.size(), " options, beyond ", kLongest, ",");
  return array;
}

}  // namespace

const Array& Call::operator[](std::size_t i) const {
  if (!has(i)) invalid("input ", i, " is missing");
  return inputs[i];
}

const Array& Call::ranked(std::size_t i, int least, int most) const {
  const Array& array = (*this)[i];
  if (array.rank() < least || array.rank() > most) {
    fail(ErrorCode::shape, "input ", i, " has shape ", array.shape(), ", expected ", least,
         least == most ? "" : text(" to ", most), " axes");
  }
  return array;
}

Results Call::from(std::size_t first) const {
  Results arrays;
  for (std::size_t i = first; i < inputs.size(); ++i) arrays.push_back((*this)[i]);
  return arrays;
}

std::int64_t Call::integer(std::string_view name, std::int64_t usual) const {
  return find<std::int64_t>(name).value_or(usual);
}

bool Call::flag(std::string_view name, bool usual) const {
  return integer(name, usual ? 1 : 0) != 0;
}

double Call::real(std::string_view name, double usual) const {
  return find<double>(name).value_or(usual);
}

int Call::choice(std::string_view name, std::initializer_list<std::string_view> names) const {
  const std::optional<std::string> value = find<std::string>(name);
  if (!value || value->empty()) return 0;
  const auto* const found = std::ranges::find(names, *value);
  if (found == names.end())
    fail(ErrorCode::unsupported, name, " '", *value, "' is not supported, expected one of ",
         join(names));
  return static_cast<int>(found - names.begin());
}

int Call::axis(std::int64_t usual) const {
  return checked_axis(integer("axis", usual), (*this)[0].rank());
}

std::optional<Integers> Call::list(std::string_view name, std::size_t input) const {
  return has(input) ? read_integers(inputs[input]) : find<Integers>(name);
}

std::optional<Sizes> Call::sizes(std::string_view name, std::size_t input) const {
  if (has(input)) return sizes_in(inputs[input]);
  const std::optional<Integers> numbers = find<Integers>(name);
  if (!numbers) return std::nullopt;
  return Sizes(std::vector<Size>(numbers->begin(), numbers->end()));
}

const Operators& operators() {
  static const Operators table = [] {
    Operators all;
    for (const auto family : {activation_operators,
                              arithmetic_operators,
                              attention_operators,
                              container_operators,
                              control_operators,
                              creation_operators,
                              fourier_operators,
                              gemm_operators,
                              indexing_operators,
                              integer_operators,
                              lowbit_operators,
                              microsoft_attention_operators,
                              microsoft_encoder_operators,
                              microsoft_fused_operators,
                              microsoft_quantized_operators,
                              norm_operators,
                              quantized_operators,
                              random_operators,
                              recurrent_operators,
                              reduction_operators,
                              resize_operators,
                              sampling_operators,
                              shape_operators,
                              vision_operators,
                              conv_pool_operators}) {
      for (const auto& [name, function] : family()) all[name] = function;
    }
    return all;
  }();
  return table;
}

void expect_count(std::string_view name, std::size_t count, std::size_t expected) {
  if (count != expected) invalid(name, " has ", count, " values, expected ", expected);
}

Size bounded(std::string_view name, const Size& value, std::int64_t least) {
  if (value < least || value > kGreatestSize)
    invalid(name, " has the value ", value, ", expected ", least, " to ", kGreatestSize);
  return value;
}

std::int64_t bounded(std::string_view name, std::int64_t value, std::int64_t least) {
  return bounded(name, Size(value), least).fix();
}

Dims per_axis(const Call& c, std::string_view name, int count, std::int64_t least) {
  const Integers values = c.find<Integers>(name).value_or(Integers(count, least));
  expect_count(name, values.size(), count);
  for (const std::int64_t value : values) bounded(name, value, least);
  return Dims(values);
}

int checked_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    invalid("the axis is ", axis, ", expected ", -rank, " to ", rank - 1);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims checked_axes(const std::optional<Integers>& axes, int rank) {
  if (!axes) return Dims::iota(rank);
  Dims result;
  for (const std::int64_t given : *axes) {
    const int axis = checked_axis(given, rank);
    if (std::ranges::count(result, axis) > 0) invalid("the axis ", axis, " is given twice");
    result.push_back(axis);
  }
  return result;
}

Sizes sizes_in(const Array& array) {
  return read_sizes(as(short_list(array), is_floating(array.dtype()) ? DType::i64 : array.dtype()));
}

Size size_in(const Array& array) {
  expect_count("a scalar input", array.size(), 1);
  return sizes_in(array)[0];
}

Array call_with_sizes(std::string_view op, const Results& inputs, OptionsView options,
                      const std::vector<SizeOption>& sizes) {
  const Output fresh;
  Array result;
  invoke({find_operator(op), inputs, options, {&fresh, 1}}, sizes, {&result, 1});
  return result;
}

bool is_empty(const Array& x) { return sizes_of(x).product() == 0; }

Integers read_integers(const Array& array) { return short_list(array).to_vector<std::int64_t>(); }

std::vector<double> read_reals(const Array& array) { return short_list(array).to_vector<double>(); }

std::int64_t read_integer(const Array& array) {
  expect_count("a scalar input", array.size(), 1);
  return read_integers(array)[0];
}

double read_real(const Array& array) {
  expect_count("a scalar input", array.size(), 1);
  return array.to_vector<double>()[0];
}

Array scalar_like(const Array& like, double value) {
  return as(Array::from_values<double>({}, {value}), like.dtype());
}

Array scalar(const Size& value) { return to_array(value); }

Array extreme_like(const Array& like, bool greatest) {
  if (like.dtype() == DType::boolean) return scalar_like(like, greatest ? 1 : 0);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return scalar_like(like, greatest ? kInfinity : -kInfinity);
}

Array positions(const Size& size, int axes_after) {
  Sizes shape = Sizes::filled(1 + axes_after, 1);
  shape[0] = size;
  return reshape(arange(0, size), shape);
}

Array as(const Array& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, {dtype}); }

Array widened(const Array& x) { return is_half(x.dtype()) ? as(x, DType::f32) : x; }

Array as_real(const Array& x) { return is_floating(x.dtype()) ? widened(x) : as(x, DType::f64); }

Array safe_scale(const Array& x, const ReduceOptions& along) {
  // An ordinary magnitude is between 1 / limit and limit. The factor scales any other magnitude,
  // even a subnormal one, so that its square is a normal number with room for a long sum.
  const auto [limit, factor] =
      x.dtype() == DType::f64 ? std::pair(0x1p400, 0x1p700) : std::pair(0x1p44, 0x1p88);
  const ReduceOptions kept{along.axes, true};
  const Array magnitude = is_empty(x) ? sum(x, kept) : max(abs(x), kept);
  return where(
      greater(magnitude, scalar_like(x, limit)), scalar_like(x, 1 / factor),
      where(less(magnitude, scalar_like(x, 1 / limit)), scalar_like(x, factor), scalar_like(x, 1)));
}

Array euclidean_norm(const Array& x, const ReduceOptions& along) {
  const Array scale = safe_scale(x, along);
  const Array scaled = mul(x, scale);
  const Array norm = sqrt(sum(mul(scaled, scaled), along));
  return div(norm, reshape(scale, sizes_of(norm)));
}

Array unsqueezed(const Array& x, int axis) {
  Sizes shape = sizes_of(x);
  shape.insert(checked_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Array flattened(const Array& x, int axis) {
  const Sizes shape = sizes_of(x);
  return reshape(x, {shape.first(axis).product(), shape.from(axis).product()});
}

Array stacked(Results arrays, int axis) {
  for (Array& array : arrays) array = unsqueezed(array, axis);
  return concat(arrays, {axis});
}

}  // namespace opweave::onnx
