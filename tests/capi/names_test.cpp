// What the C interface lists and sets by name: operators, operands, fields and counters.

#include <array>

#include "handles.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/invoke.hpp"

namespace opweave::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using Texts = std::vector<std::string>;

/// "name=value" for each field.
Texts settings_of(ow_fields* fields) {
  std::int32_t count = 0;
  ok(ow_field_count(fields, &count));
  Texts settings;
  for (int i = 0; i < count; ++i) {
    const char* name = nullptr;
    const char* value = nullptr;
    ok(ow_field_describe(fields, i, &name, nullptr, nullptr, nullptr));
    ok(ow_field_value(fields, i, &value));
    settings.push_back(text(name, "=", value));
  }
  return settings;
}

Texts defaults_of(const Schema& schema) {
  Texts settings;
  for (const Field& field : schema.fields) {
    settings.push_back(text(field.name, "=", to_string(field.default_value)));
  }
  return settings;
}

/// Every name and its flags, up to the first index that is refused.
auto operands_of(decltype(ow_operator_input) describe, const char* op) {
  std::vector<std::pair<std::string, std::uint32_t>> operands;
  const char* name = nullptr;
  std::uint32_t flags = 0;
  while (describe(op, operands.size(), &name, &flags) == OW_OK) operands.emplace_back(name, flags);
  return operands;
}

TEST(CNames, EveryOperatorIsListedAsTheRegistryHasIt) {
  std::int32_t count = 0;
  ok(ow_operator_count(&count));
  ASSERT_EQ(count, std::ssize(operators()));
  for (int i = 0; i < count; ++i) {
    const OpDef& op = *operators()[i];
    const char* name = nullptr;
    const char* summary = nullptr;
    std::int32_t inputs = 0;
    std::int32_t outputs = 0;
    std::int32_t takes_epilogue = 0;
    ok(ow_operator_name(i, &name));
    ok(ow_operator_describe(name, &summary, &inputs, &outputs, &takes_epilogue));
    EXPECT_EQ(std::tuple(name, summary, inputs, outputs, takes_epilogue == 1),
              std::tuple(op.name, op.summary, std::ssize(op.inputs), std::ssize(op.outputs),
                         op.takes_epilogue));
    EXPECT_EQ(settings_of(ow_call_options(call_of(name, {}))), defaults_of(op.options));
  }
}

TEST(CNames, OperandsHaveTheirFlags) {
  EXPECT_THAT(operands_of(ow_operator_input, "conv"),
              ElementsAre(Pair("x", 0), Pair("weights", 0), Pair("bias", OW_OPERAND_OPTIONAL)));
  EXPECT_THAT(operands_of(ow_operator_input, "concat"),
              ElementsAre(Pair("arrays", OW_OPERAND_MANY)));
  EXPECT_THAT(operands_of(ow_operator_output, step_operator()),
              ElementsAre(Pair("state", OW_OPERAND_UPDATES), Pair("never", OW_OPERAND_OPTIONAL),
                          Pair("old", OW_OPERAND_SAVED)));
}

TEST(CNames, FieldsHaveTheirTypesAndChoices) {
  const CCall call = call_of(cut_operator(), {});
  std::array<std::int32_t, 5> types{};
  std::array<std::int32_t, 5> optional{};
  std::array<std::int32_t, 5> choices{};
  for (int i = 0; i < 5; ++i) {
    ok(ow_field_describe(ow_call_options(call), i, nullptr, &types[i], &optional[i], &choices[i]));
  }
  EXPECT_THAT(types,
              ElementsAre(OW_TYPE_BOOL, OW_TYPE_INT, OW_TYPE_REAL, OW_TYPE_INTS, OW_TYPE_CHOICE));
  EXPECT_THAT(optional, ElementsAre(0, 0, 0, 0, 1));
  EXPECT_THAT(choices, ElementsAre(0, 0, 0, 0, 3));
  const char* choice = nullptr;
  ok(ow_field_choice(ow_call_options(call), 4, 2, &choice));
  EXPECT_STREQ(choice, "bf16");
  EXPECT_TRUE(is_invalid(ow_field_choice(ow_call_options(call), 4, 3, &choice), "3 choices"));
}

TEST(CNames, SettersTakeWhatFitsAndOtherwiseChangeNothing) {
  const CCall call = call_of(cut_operator(), {});
  ow_fields* options = ow_call_options(call);
  ok(ow_set_int(options, "flag", 1));
  ok(ow_set_int(options, "number", -4));
  ok(ow_set_int(options, "factor", 2));
  ok(ow_set_ints(options, "list", 0, nullptr));
  ok(ow_set_string(options, "choice", "tf32"));

  const std::array<std::int64_t, 9> many{};
  EXPECT_TRUE(is_invalid(ow_set_int(options, "flag", 2), "true or false"));
  EXPECT_TRUE(is_invalid(ow_set_real(options, "number", 0.5), "test_cut: number is 0.5"));
  EXPECT_TRUE(is_invalid(ow_set_none(options, "factor"), "a number"));
  EXPECT_TRUE(gives(ow_set_ints(options, "list", 9, many.data()), OW_ERROR_SHAPE, "at most 8"));
  EXPECT_TRUE(is_invalid(ow_set_string(options, "choice", "f8"), "f32, tf32, bf16"));
  EXPECT_TRUE(is_invalid(ow_set_int(options, "flog", 1), "no option 'flog'"));
  ok(ow_call_clear(call));
  EXPECT_EQ(settings_of(options),
            Texts({"flag=true", "number=-4", "factor=2", "list=[]", "choice=tf32"}));
  ok(ow_set_none(options, "choice"));
  EXPECT_EQ(settings_of(options).back(), "choice=none");
}

TEST(CNames, APolicyHasEveryFieldOfTheSchema) {
  CPolicy policy;
  ok(ow_policy_create(policy.place()));
  EXPECT_EQ(settings_of(ow_policy_fields(policy)), defaults_of(policy_schema()));
  const std::array kernels = {"onednn", "highway"};
  ok(ow_set_strings(ow_policy_fields(policy), "deny", 2, kernels.data()));
  EXPECT_THAT(settings_of(ow_policy_fields(policy)), ::testing::Contains("deny=[onednn, highway]"));
}

TEST(CNames, EveryCounterIsListedAndReadsTheCurrentContext) {
  const FreshContext context;
  ok(ow_call_run(call_of("relu", {iota({2})}), nullptr));
  const auto expected = stats().items();
  std::int32_t count = 0;
  ok(ow_counter_count(&count));
  ASSERT_EQ(count, std::ssize(expected));
  for (int i = 0; i < count; ++i) {
    const char* name = nullptr;
    ok(ow_counter_name(i, &name));
    EXPECT_THAT(expected[i], Pair(std::string_view(name), counter(nullptr, name)));
  }
  EXPECT_GT(counter(nullptr, "kernel_runs"), 0);
  std::int64_t value = 0;
  EXPECT_TRUE(is_invalid(ow_context_counter(nullptr, "copies", &value), "copy_back"));
}

}  // namespace
}  // namespace opweave::testing
