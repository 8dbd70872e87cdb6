#include "handles.hpp"
#include "opweave/explain.hpp"
#include "opweave/ops/conv.hpp"

namespace opweave::testing {
namespace {

TEST(CCalls, OptionsAndAnOptionalInputGiveWhatCppGives) {
  const Array x = iota({1, 2, 5, 5}, "nhwc");
  const Array weights = iota({3, 2, 3, 3});
  const Array bias = iota({3});
  const CCall call = call_of("conv", {x, weights, bias});
  const ConvOptions options{.stride = {2, 1}, .padding = 1};
  ok(ow_set_ints(ow_call_options(call), "stride", 2, options.stride.begin()));
  ok(ow_set_int(ow_call_options(call), "padding", 1));
  ok(ow_call_run(call, nullptr));
  const CArray with_bias = result_of(call);

  ok(ow_call_set_input(call, 2, nullptr));
  ok(ow_call_run(call, nullptr));
  EXPECT_TRUE(holds(conv(x, weights, {}, options), values_of(result_of(call))));
  EXPECT_TRUE(holds(conv(x, weights, bias, options), values_of(with_bias)));
}

TEST(CCalls, ADestinationMayOverlapAnInput) {
  const Array all = iota({4});
  const CCall call = call_of("add", {all.slice(0, {0, 3}), full({3}, 10)});
  const CContext context = new_context();
  ok(ow_call_set_output(call, 0, OW_WRITE, to_c(all.slice(0, {1, 4}))));
  ok(ow_call_run(call, context));
  EXPECT_TRUE(holds(all, {0, 10, 11, 12}));
  EXPECT_EQ(values_of(result_of(call)), Floats({10, 11, 12}));

  ok(ow_call_set_output(call, 0, OW_ACCUMULATE, to_c(all.slice(0, {1, 4}))));
  ok(ow_call_run(call, context));
  EXPECT_TRUE(holds(all, {0, 20, 31, 33}));
  EXPECT_EQ(counter(context, "copy_back"), 1);
  EXPECT_EQ(counter(context, "add_back"), 1);
}

TEST(CCalls, EachOutputHasItsOwnRequest) {
  const Array grad_bias = full({1}, 100);
  const CCall call =
      call_of("conv_backward", {full({1, 1, 3}, 1), iota({1, 1, 3}), iota({1, 1, 1})});
  ok(ow_call_set_output(call, 0, OW_SKIP, nullptr));
  ok(ow_call_set_output(call, 2, OW_ACCUMULATE, to_c(grad_bias)));
  ok(ow_call_run(call, nullptr));
  EXPECT_EQ(result_of(call, 0), nullptr);
  EXPECT_EQ(values_of(result_of(call, 1)), Floats{3});
  EXPECT_TRUE(holds(grad_bias, {103}));
}

TEST(CCalls, StateIsUpdatedAndSavedOutputsComeOnRequest) {
  const Array state = full({2}, 10);
  const CCall call = call_of(step_operator(), {iota({2}), state});
  ok(ow_call_run(call, nullptr));
  EXPECT_TRUE(holds(state, {10, 11}));
  EXPECT_EQ(result_of(call, 1), nullptr);
  EXPECT_EQ(result_of(call, 2), nullptr);

  ok(ow_call_set_output(call, 2, OW_WRITE, nullptr));
  ok(ow_call_run(call, nullptr));
  EXPECT_TRUE(holds(state, {10, 12}));
  EXPECT_EQ(values_of(result_of(call, 2)), Floats({10, 11}));
}

TEST(CCalls, AListOfInputsGrowsWithoutGaps) {
  const CCall call = call_of("concat", {iota({1}), iota({2})});
  const CArray more = to_c(full({1}, 7));
  EXPECT_TRUE(is_invalid(ow_call_set_input(call, 3, more), "index is 3"));
  ok(ow_call_set_input(call, 2, more));
  ok(ow_call_run(call, nullptr));
  EXPECT_EQ(values_of(result_of(call)), Floats({0, 0, 1, 7}));

  ok(ow_call_clear(call));
  EXPECT_TRUE(is_invalid(ow_call_run(call, nullptr), "arrays[0] is missing"));
  ok(ow_call_set_input(call, 0, more));
  ok(ow_call_run(call, nullptr));
  EXPECT_EQ(values_of(result_of(call)), Floats{7});
}

TEST(CCalls, AListOfOutputsIsInferredOrSetWhole) {
  const CCall call = call_of(cut_operator(), {iota({3, 2})});
  std::int32_t count = 0;
  ok(ow_call_output_count(call, &count));
  EXPECT_EQ(count, 3);
  ok(ow_call_run(call, nullptr));
  EXPECT_EQ(values_of(result_of(call, 2)), Floats({4, 5}));

  const Array row = full({2}, 1);
  ok(ow_call_set_input(call, 0, to_c(iota({2, 2}))));
  ok(ow_call_set_output(call, 0, OW_SKIP, nullptr));
  EXPECT_TRUE(is_invalid(ow_call_run(call, nullptr), "got 1 outputs, expected 2"));
  ok(ow_call_set_output(call, 1, OW_ACCUMULATE, to_c(row)));
  ok(ow_call_run(call, nullptr));
  EXPECT_TRUE(holds(row, {3, 4}));
}

TEST(CCalls, ARunTimeOptionBuildsNoNewPlan) {
  const CCall call = call_of(cut_operator(), {iota({1, 2})});
  const CContext context = new_context();
  ok(ow_call_run(call, context));
  ok(ow_context_reset_counters(context));
  ok(ow_set_real(ow_call_options(call), "factor", 0.5));
  ok(ow_call_run(call, context));
  EXPECT_EQ(values_of(result_of(call)), Floats({0, 0.5}));
  EXPECT_EQ(counter(context, "plan_builds"), 0);
}

TEST(CCalls, EpilogueStepsApplyInOrderUntilCleared) {
  const CCall call = call_of("matmul", {iota({3, 1}), full({1, 1}, 2)});
  ok(ow_call_add_epilogue(call, "add", to_c(full({1}, -3))));
  ok(ow_call_add_epilogue(call, "relu", nullptr));
  EXPECT_TRUE(is_invalid(ow_call_add_epilogue(call, "relish", nullptr), "'relish'"));
  ok(ow_call_run(call, nullptr));
  EXPECT_EQ(values_of(result_of(call)), Floats({0, 0, 1}));

  ok(ow_call_clear(call));
  for (const int input : {0, 1}) ok(ow_call_set_input(call, input, to_c(full({1, 1}, 3))));
  ok(ow_call_run(call, nullptr));
  EXPECT_EQ(values_of(result_of(call)), Floats{9});
  EXPECT_TRUE(is_invalid(ow_call_add_epilogue(call, "mul", nullptr), "needs an operand"));
}

TEST(CCalls, AProgramHasNumbersOptionsAndSeveralResults) {
  const CCall call = call_of("elementwise", {});
  const CCall clamp = call_of("clamp", {});
  ok(ow_set_real(ow_call_options(clamp), "max", 3));
  std::int32_t values[2] = {};
  ok(ow_call_add_operand(call, to_c(iota({4})), &values[0]));
  ok(ow_call_add_number(call, 2, &values[1]));
  std::int32_t doubled = 0;
  std::int32_t clamped = 0;
  ok(ow_call_add_step(call, "mul", nullptr, values, 2, 0, &doubled));
  ok(ow_call_add_step(call, "clamp", ow_call_options(clamp), &doubled, 1, 0, &clamped));
  EXPECT_TRUE(
      is_invalid(ow_call_add_step(call, "exp", ow_call_options(clamp), values, 1, 0, values),
                 "another operator"));
  EXPECT_TRUE(is_invalid(ow_call_add_step(call, "softmax", nullptr, values, 1, 0, values),
                         "not an elementwise"));
  EXPECT_TRUE(is_invalid(ow_call_add_result(call, 99), "values"));
  ok(ow_call_add_result(call, OW_VALUE_LAST));
  ok(ow_call_add_result(call, doubled));
  ok(ow_call_run(call, nullptr));
  EXPECT_EQ(values_of(result_of(call, 0)), Floats({0, 2, 3, 3}));
  EXPECT_EQ(values_of(result_of(call, 1)), Floats({0, 2, 4, 6}));
}

TEST(CCalls, InferGivesEachOutputsDtypeAndShape) {
  const char* dtype = nullptr;
  std::int32_t rank = 0;
  const std::int64_t* shape = nullptr;
  const CCall copy = call_of("copy", {iota({2, 3})});
  ok(ow_set_string(ow_call_options(copy), "dtype", "bf16"));
  ok(ow_call_infer(copy, 0, &dtype, &rank, &shape));
  EXPECT_STREQ(dtype, "bf16");
  EXPECT_EQ(Shape(std::span(shape, rank)), Shape({2, 3}));

  const CCall step = call_of(step_operator(), {iota({2}), iota({2})});
  ok(ow_call_infer(step, 1, &dtype, nullptr, nullptr));
  EXPECT_EQ(dtype, nullptr);
  ok(ow_call_infer(step, 2, &dtype, nullptr, nullptr));
  EXPECT_STREQ(dtype, "f32");
  EXPECT_TRUE(is_invalid(ow_call_infer(step, 3, &dtype, &rank, &shape), "3 outputs"));
}

TEST(CCalls, ExplainForetellsTheScratchMemoryAndRunsNothing) {
  const Array x = iota({1, 8, 4, 4});
  const Array weights = iota({8, 8, 3, 3});
  const CCall call = call_of("conv", {x, weights});
  const CContext context = new_context();
  ok(ow_set_int(ow_call_options(call), "padding", 1));
  ok(ow_call_set_output(call, 0, OW_WRITE, to_c(x)));
  std::int64_t workspace = -1;
  std::int64_t scratch = -1;
  const char* account = nullptr;
  ok(ow_call_explain(call, context, &workspace, &scratch, &account));
  const Explanation expected = explain([&] { conv(x, weights, {}, {.padding = 1}, into(x)); });
  EXPECT_EQ(account, to_string(expected));
  EXPECT_EQ(workspace, expected.workspace);
  EXPECT_GT(scratch, workspace);
  EXPECT_TRUE(holds(x, counting(x.size())));

  std::int64_t held = 0;
  ok(ow_call_run(call, context));
  ok(ow_context_scratch_size(context, &held));
  EXPECT_EQ(held, scratch);
}

TEST(CCalls, AFailedRunWritesNothingAndLeavesNoResults) {
  const Array y = full({2}, 7);
  const CCall call = call_of("relu", {iota({3})});
  ok(ow_call_run(call, nullptr));
  ok(ow_call_set_output(call, 0, OW_WRITE, to_c(y)));
  EXPECT_TRUE(
      gives(ow_call_run(call, nullptr), OW_ERROR_SHAPE, "ow_call_run: relu: out has shape"));
  EXPECT_TRUE(holds(y, {7, 7}));
  CArray result;
  EXPECT_TRUE(is_invalid(ow_call_result(call, 0, result.place()), "0 results"));

  ok(ow_call_set_input(call, 0, to_c(iota({2}))));
  ok(ow_call_run(call, nullptr));
  EXPECT_TRUE(holds(y, {0, 1}));
}

}  // namespace
}  // namespace opweave::testing
