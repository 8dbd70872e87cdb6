// Driven by the registry: a field that is added later is covered without a new test.

#include <algorithm>
#include <set>

#include "ops/planning_policy.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/problem.hpp"
#include "opweave/ops/conv.hpp"
#include "opweave/ops/unary.hpp"
#include "runtime/call/frame.hpp"
#include "support/arrays.hpp"
#include "support/cases.hpp"

namespace opweave::testing {
namespace {

using Words = std::vector<std::uint64_t>;

Words words_of(const Problem& problem) {
  Key key;
  problem.encode(key);
  return {key.words().begin(), key.words().end()};
}

Problem problem_of(const Call& call, const Policy& policy = {}) {
  Frame frame;
  frame.describe(call, std::make_shared<PlanningPolicy>(policy));
  return frame.problem;
}

/// Several values that the field can hold, its default among them.
std::vector<Value> values_for(const Field& field) {
  std::vector<Value> values;
  using Texts = std::vector<std::string>;
  switch (field.type) {
    case Field::Type::boolean: values = {false, true}; break;
    case Field::Type::integer:
      values = {std::int64_t{0}, std::int64_t{1}, std::int64_t{1} << 32};
      break;
    case Field::Type::real: values = {0.0, 0.5, 0.5 + 0x1p-50}; break;
    case Field::Type::dims: values = {Dims{}, Dims{1}, Dims{1, 1}, Dims{1, 2}, Dims{2, 1}}; break;
    case Field::Type::choice:
      for (const std::string_view name : field.choices) values.emplace_back(std::string(name));
      break;
    case Field::Type::text: values = {std::string("a"), std::string("b")}; break;
    case Field::Type::texts: values = {Texts{"ab"}, Texts{"a", "b"}}; break;
  }
  if (std::ranges::count(values, field.default_value) == 0) values.push_back(field.default_value);
  return values;
}

/// Every change to one part of the problem, apart from its options and policy.
std::vector<Problem> variations_of(const Problem& original) {
  std::vector<Problem> all;
  const auto vary = [&]() -> Problem& { return all.emplace_back(original); };
  const Shape shape = {3, 5, 7};
  const Descriptor descriptors[] = {{DType::f32, shape},
                                    {DType::f16, shape},
                                    {DType::f32, {3, 7, 5}},
                                    {DType::f32, shape, "nwc"},
                                    {DType::f32, shape, "nCw8c"},
                                    {DType::f32, shape, "nCw16c"},
                                    Descriptor::strided(DType::f32, shape, {35, 7, -1})};
  for (std::size_t i = 0; i < original.inputs.size(); ++i) {
    for (const Descriptor& descriptor : descriptors) vary().inputs[i].descriptor = descriptor;
    if (original.inputs[i].descriptor) vary().inputs[i].descriptor = {};
    // Only an input that is there has an alignment, or can be frozen.
    const Descriptor& given =
        original.inputs[i].descriptor ? original.inputs[i].descriptor : descriptors[0];
    vary().inputs[i] = {.descriptor = given, .alignment = 4};
    vary().inputs[i] = {.descriptor = given, .frozen = true};
  }
  for (std::size_t i = 0; i < original.outputs.size(); ++i) {
    for (const Descriptor& descriptor : descriptors) vary().outputs[i].destination = descriptor;
    for (const Request request : {Request::accumulate, Request::skip})
      vary().outputs[i].request = request;
    vary().outputs[i].alignment = 4;
    vary().outputs[i].compact = true;
  }
  for (const char* name : {"relu", "relu6", "clamp", "exp"}) vary().epilogue.then(name);
  for (const double number : {0.0, -0.0, 1.0})
    vary().epilogue.then("mul", std::array{Epilogue::Value(number)});
  for (const double slope : {0.1, 0.2}) {
    const LeakyReluOptions options{slope};
    vary().epilogue.apply(find_operator("leaky_relu"), std::array{Epilogue::head()}, options);
  }
  for (const int output : {0, 1})
    vary().epilogue.apply(find_operator("sub_backward"), std::array{Epilogue::head()}, {}, output);
  vary().epilogue.add_result(Epilogue::head());
  vary().inputs.emplace_back();
  vary().outputs.emplace_back();
  vary().device = {DeviceType::cuda, 0};
  vary().device = {DeviceType::cuda, 1};
  return all;
}

TEST(Keys, EveryFieldOfEveryOperatorCountsUnlessItIsARunTimeScalar) {
  std::set<Words> seen;
  std::set<const OpDef*> covered;
  for (const Case& c : all_cases()) {
    if (!c.aliasing || !covered.insert(c.op).second) continue;
    SCOPED_TRACE(c.op->name);
    const Instance instance = c.instance(c.dtypes.front());
    const std::vector<Output> outputs(infer(instance.call({})).size());
    const Problem original = problem_of(instance.call(outputs));
    EXPECT_TRUE(seen.insert(words_of(original)).second);
    for (const Problem& variation : variations_of(original)) {
      EXPECT_TRUE(seen.insert(words_of(variation)).second) << to_string(original);
    }
    for (const Field& field : c.op->options.fields) {
      for (const Value& value : values_for(field)) {
        if (value == field.get(instance.options.data())) continue;
        Problem changed = original;
        changed.settings.set(field.name, value);
        if (field.run_time) {
          EXPECT_EQ(words_of(changed), words_of(original)) << field.name;
          EXPECT_EQ(field.get(original.settings.data()), field.default_value)
              << "planning must not see " << field.name;
        } else {
          EXPECT_TRUE(seen.insert(words_of(changed)).second)
              << field.name << " = " << to_string(value);
        }
      }
    }
  }
  EXPECT_GE(covered.size() + 1, operators().size()) << "only the fake operator has no case";
}

TEST(Keys, EveryFieldOfThePolicyCountsUnlessPlanningCannotSeeIt) {
  const std::set<std::string> about_the_search = {
      "tune",   "tune_budget",  "cache_dir",       "cache_limit",
      "verify", "memory_limit", "operation_limit", "trip_limit"};
  const Array x = iota({2});
  const Output output;
  const NoOptions options;
  const Call call{find_operator("relu"), {&x, 1}, options, {&output, 1}};
  const Words usual = words_of(problem_of(call));
  std::set<Words> seen = {usual};
  for (const Field& field : policy_schema().fields) {
    // It only says where a call without operands is, and a call's own device is in the key.
    if (field.name == "device") continue;
    for (const Value& value : values_for(field)) {
      if (value == field.default_value) continue;
      Policy policy;
      field.put(&policy, value);
      const Problem problem = problem_of(call, policy);
      if (about_the_search.contains(field.name)) {
        EXPECT_EQ(words_of(problem), usual) << field.name;
        EXPECT_EQ(field.get(&problem.policy()), field.default_value) << field.name;
      } else {
        EXPECT_TRUE(seen.insert(words_of(problem)).second) << field.name;
      }
    }
  }
}

// Stored entries are found by their key. If this fails, users' tuned plans have become misses.
TEST(Keys, TheEncodingDoesNotChange) {
  const std::array inputs = {Array::zeros({DType::f32, {1, 2, 3}, "nwc"}),
                             Array::zeros({DType::f32, {4, 2, 1}})};
  const Output output;
  const Problem problem = problem_of(
      {find_operator("conv"), inputs, ConvOptions{.padding = 5}, {&output, 1}}, {.threads = 2});
  constexpr std::uint64_t kHigh = std::uint64_t{1} << 32;
  const std::vector<Words> parts = {{4, 0x766E6F63},  // "conv"
                                    {2, 1, 5, 0},     // option 2 is [5]
                                    {3},              // inputs
                                    {7, kHigh + 0x300, 1, 2, 3, 0, 1, 2, 16 * kHigh},  // x
                                    {7, kHigh + 0x300, 4, 2, 1, 2, 1, 0, 16 * kHigh},  // weights
                                    {0, 16 * kHigh},                                   // no bias
                                    {1, 0, 16 * kHigh},  // one new result
                                    {0, 0},              // no epilogue, on the CPU
                                    {3, 1, 2, 0}};       // policy field 1 is 2
  Words expected;
  for (const Words& part : parts) expected.insert(expected.end(), part.begin(), part.end());
  EXPECT_EQ(words_of(problem), expected);
}

}  // namespace
}  // namespace opweave::testing
