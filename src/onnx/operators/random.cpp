// Random operators. One without a `seed` follows the run's seed, and gives new values in a run that
// has none.

#include "opweave/ops/random.hpp"

#include <bit>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::onnx {
namespace {

/// The seed is a float, but for Dropout's. Its bits keep 0.5 apart from 0.
std::optional<std::int64_t> seed_of(const Call& c) {
  const auto found = c.attributes.find("seed");
  if (found == c.attributes.end()) return std::nullopt;
  if (const auto* whole = std::get_if<std::int64_t>(&found->second)) return *whole;
  return std::bit_cast<std::int64_t>(c.required<double>("seed"));
}

/// The operators whose name ends with "Like" have an input, and the others a shape.
Sizes shape_of(const Call& c) {
  if (c.has(0)) return sizes_of(c[0]);
  return Dims(c.required<Integers>("shape"));
}

DType dtype_of(const Call& c) {
  const std::optional<std::int64_t> code = c.find<std::int64_t>("dtype");
  return code ? dtype_from(*code) : c.has(0) ? c[0].dtype() : DType::f32;
}

Array uniform(const Call& c, RandomUniformOptions options) {
  options.seed = seed_of(c);
  return call_with_sizes("random_uniform", {}, options, {{"shape", shape_of(c)}});
}

Results draw_uniform(const Call& c) {
  return {uniform(c, {.dtype = dtype_of(c), .low = c.real("low", 0), .high = c.real("high", 1)})};
}

Results draw_normal(const Call& c) {
  const RandomNormalOptions options{.dtype = dtype_of(c),
                                    .mean = c.real("mean", 0),
                                    .std = c.real("scale", 1),
                                    .seed = seed_of(c)};
  return {call_with_sizes("random_normal", {}, options, {{"shape", shape_of(c)}})};
}

Results draw_bernoulli(const Call& c) {
  const Array probability = as_real(c[0]);
  return {as(less(uniform(c, {.dtype = probability.dtype()}), probability), dtype_of(c))};
}

Results draw_classes(const Call& c) {
  constexpr std::int64_t kInt32 = 6;
  const RandomCategoricalOptions options{bounded("sample_size", c.integer("sample_size", 1), 0),
                                         seed_of(c)};
  return {as(random_categorical(softmax(widened(c.ranked(0, 2, 2))), options),
             dtype_from(c.integer("dtype", kInt32)))};
}

Results drop_out(const Call& c) {
  const Array& x = c[0];
  const bool trains = c.opset < 7 ? !c.flag("is_test") : c.has(2) && read_integer(c[2]) != 0;
  const double ratio = !trains ? 0 : c.has(1) ? read_real(c[1]) : c.real("ratio", 0.5);
  const DType mask_dtype = c.opset < 10 ? x.dtype() : DType::boolean;
  if (ratio == 0) return {x, broadcast_to(as(scalar(1), mask_dtype), sizes_of(x))};
  if (!(ratio > 0 && ratio < 1))
    invalid("the ratio is ", ratio, ", expected at least 0 and below 1");
  const Array draws = uniform(c, {});
  const Array is_kept = greater_equal(draws, scalar_like(draws, ratio));
  const Array wide = widened(x);
  const Array factor = mul(as(is_kept, wide.dtype()), scalar_like(wide, 1 / (1 - ratio)));
  return {as(mul(wide, factor), x.dtype()), as(is_kept, mask_dtype)};
}

}  // namespace

Converters random_operators() {
  return {{"Bernoulli", draw_bernoulli},      {"Dropout", drop_out},
          {"Multinomial", draw_classes},      {"RandomNormal", draw_normal},
          {"RandomNormalLike", draw_normal},  {"RandomUniform", draw_uniform},
          {"RandomUniformLike", draw_uniform}};
}

}  // namespace opweave::onnx
