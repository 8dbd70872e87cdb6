#include "ops/random/random.hpp"

#include <cmath>

#include "ops/define.hpp"

namespace opweave {
namespace {

/// An operator with these options, and then the seed and the offset.
template <class O, class... Fields>
OpDef define(const char* name, const char* summary, Specs (*infer)(const Problem&),
             void (*check)(const O&), const Fields&... fields) {
  OpDef op{
      .name = name,
      .summary = summary,
      .inputs = {},
      .outputs = {{"out"}},
      .options = schema_of(fields..., run_time("seed", &O::seed), run_time("offset", &O::offset)),
      .infer = infer,
      .is_random = true};
  if (check != nullptr)
    op.check_run_time = [check](OptionsView options) { check(options.as<O>()); };
  return op;
}

template <class O, bool kIsFloating>
Specs infer_shaped(const Problem& p) {
  const O& o = p.options<O>();
  expect_option(p.op->name, is_floating(o.dtype) == kIsFloating, "dtype", text(o.dtype),
                kIsFloating ? "a floating type" : "an integer type or bool");
  return {spec_of(Descriptor(o.dtype, o.shape))};
}

Specs infer_permutation(const Problem& p) {
  const std::int64_t size = p.options<RandomPermutationOptions>().size;
  expect_option(p.op->name, size >= 0, "size", size, "at least 0");
  return {Spec{DType::i64, {size}}};
}

Specs infer_categorical(const Problem& p) {
  const Expect expect_weights = Expect(p, 0).floating().rank(1);
  Shape shape = p.input(0).shape();
  if (shape.back() == 0) expect_weights.wrong_shape("at least one class");
  shape.back() = p.options<RandomCategoricalOptions>().samples;
  expect_option(p.op->name, shape.back() >= 0, "samples", shape.back(), "at least 0");
  return {Spec{DType::i64, shape}};
}

void check_uniform(const RandomUniformOptions& o) {
  expect_option("random_uniform", std::isfinite(o.low), "low", o.low, "a finite number");
  expect_option("random_uniform", o.high >= o.low && std::isfinite(o.high - o.low), "high", o.high,
                "a number from low on, at a finite distance");
}

void check_normal(const RandomNormalOptions& o) {
  expect_option("random_normal", o.std >= 0, "std", o.std, "at least 0");
}

void check_integers(const RandomIntegersOptions& o) {
  expect_option("random_integers", o.high > o.low, "high", o.high, "a number above low");
  if (o.dtype == DType::i64 || is_floating(o.dtype)) return;
  const std::int64_t count =
      o.dtype == DType::boolean ? 2 : std::int64_t{1} << (8 * size_of(o.dtype));
  const std::int64_t least = o.dtype == DType::u8 || o.dtype == DType::boolean ? 0 : -count / 2;
  expect_option("random_integers", o.low >= least, "low", o.low, "a number that the dtype holds");
  expect_option("random_integers", o.high <= least + count, "high", o.high,
                "at most one more than the dtype holds");
}

}  // namespace

void reject_weights(std::int64_t row) {
  fail(ErrorCode::invalid_argument, "random_categorical: row ", row,
       " of weights is invalid, expected finite numbers from 0 on that are not all 0");
}

std::vector<OpDef> random_operators() {
  using Uniform = RandomUniformOptions;
  using Normal = RandomNormalOptions;
  using Integers = RandomIntegersOptions;
  OpDef categorical = define<RandomCategoricalOptions>(
      "random_categorical", "Classes drawn in proportion to each row of weights.",
      infer_categorical, nullptr, field("samples", &RandomCategoricalOptions::samples));
  categorical.inputs = {{"weights"}};
  return {
      define("random_uniform", "Uniform random numbers from low to below high.",
             infer_shaped<Uniform, true>, check_uniform, field("shape", &Uniform::shape),
             field("dtype", &Uniform::dtype), run_time("low", &Uniform::low),
             run_time("high", &Uniform::high)),
      define("random_normal", "Normal random numbers.", infer_shaped<Normal, true>, check_normal,
             field("shape", &Normal::shape), field("dtype", &Normal::dtype),
             run_time("mean", &Normal::mean), run_time("std", &Normal::std)),
      define("random_integers", "Uniform random integers from low to below high.",
             infer_shaped<Integers, false>, check_integers, field("shape", &Integers::shape),
             field("dtype", &Integers::dtype), run_time("low", &Integers::low),
             run_time("high", &Integers::high)),
      define<RandomPermutationOptions>(
          "random_permutation", "The numbers below size in a random order.", infer_permutation,
          nullptr, field("size", &RandomPermutationOptions::size)),
      categorical,
  };
}

Array random_uniform(const RandomUniformOptions& options, const Output& out) {
  return call<"random_uniform">({}, options, out);
}

Array random_normal(const RandomNormalOptions& options, const Output& out) {
  return call<"random_normal">({}, options, out);
}

Array random_integers(const RandomIntegersOptions& options, const Output& out) {
  return call<"random_integers">({}, options, out);
}

Array random_permutation(const RandomPermutationOptions& options, const Output& out) {
  return call<"random_permutation">({}, options, out);
}

Array random_categorical(const Array& weights, const RandomCategoricalOptions& options,
                         const Output& out) {
  return call<"random_categorical">({weights}, options, out);
}

}  // namespace opweave
