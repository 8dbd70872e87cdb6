// Calls on the caller's own tensors, and questions about tensors that have no data.

#include <array>

#include "handles.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/interop/dlpack.hpp"

namespace opweave::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A call whose inputs have these shapes, and no data.
CCall described(const char* op, std::vector<Shape> shapes, DType dtype = DType::f32) {
  CCall call = call_of(op, {});
  for (int i = 0; i < std::ssize(shapes); ++i) {
    DLTensor tensor = tensor_over(nullptr, shapes[i]);
    tensor.dtype = to_dlpack(dtype);
    ok(ow_call_set_input_tensor(call, i, &tensor));
  }
  return call;
}

std::string inferred(ow_call* call) {
  const char* dtype = nullptr;
  std::int32_t rank = 0;
  const std::int64_t* shape = nullptr;
  ok(ow_call_infer(call, 0, &dtype, &rank, &shape));
  return text(dtype, Shape(std::span(shape, rank)));
}

std::int32_t support_of(ow_call* call, ow_context* context = nullptr) {
  std::int32_t support = -1;
  ok(ow_call_support(call, context, &support, nullptr));
  return support;
}

TEST(CTensors, StridesOffsetsAndOverlapAreRespected) {
  Floats data = counting(5);
  Shape shape = {2, 2};
  std::array<std::int64_t, 2> transposed = {1, 2};
  const DLTensor plain = tensor_over(&data[1], shape);
  DLTensor view = tensor_over(data.data(), shape);
  view.strides = transposed.data();
  view.byte_offset = sizeof(float);
  const CCall call = call_of("copy", {});
  ok(ow_call_set_input_tensor(call, 0, &view));
  ok(ow_call_set_output_tensor(call, 0, OW_WRITE, &plain));
  ok(ow_call_run(call, nullptr));
  EXPECT_THAT(data, ElementsAre(0, 1, 3, 2, 4));
  EXPECT_THAT(values_of(result_of(call)), ElementsAre(1, 3, 2, 4));
}

TEST(CTensors, AnEpilogueTakesOne) {
  Floats data = {10, 20};
  Shape shape = {2};
  const DLTensor shift = tensor_over(data.data(), shape);
  const CCall call = call_of("relu", {iota({2})});
  std::array<std::int32_t, 2> values = {OW_VALUE_HEAD};
  ok(ow_call_add_operand_tensor(call, &shift, &values[1]));
  ok(ow_call_add_step(call, "add", nullptr, values.data(), 2, 0, &values[0]));
  ok(ow_call_run(call, nullptr));
  EXPECT_THAT(values_of(result_of(call)), ElementsAre(10, 21));
}

TEST(CTensors, AnEmptyOneNeedsNoData) {
  const CCall call = described("sum", {{0, 3}});
  ok(ow_call_run(call, nullptr));
  EXPECT_THAT(values_of(result_of(call)), ElementsAre(0));
}

TEST(CTensors, ACallStaysRightPastTheShapesThatItRemembers) {
  const CCall call = call_of("relu", {});
  for (std::int64_t i = 0; i < 600; ++i) {
    Shape shape = {i % 300};
    const DLTensor x = tensor_over(nullptr, shape);
    ok(ow_call_set_input_tensor(call, 0, &x));
    ASSERT_EQ(inferred(call), text("f32", shape));
  }
}

TEST(CTensors, ABadOneIsRefused) {
  const CCall call = call_of("relu", {});
  Shape shape = {2};
  const auto set = [&](const std::function<void(DLTensor&)>& spoil) {
    DLTensor tensor = tensor_over(nullptr, shape);
    spoil(tensor);
    return ow_call_set_input_tensor(call, 0, &tensor);
  };
  ok(set([](DLTensor&) {}));
  EXPECT_TRUE(gives(set([](DLTensor& t) { t.ndim = 9; }), OW_ERROR_SHAPE, "at most 8"));
  EXPECT_TRUE(gives(set([](DLTensor& t) { t.ndim = -1; }), OW_ERROR_SHAPE, "-1 dimensions"));
  EXPECT_TRUE(gives(set([](DLTensor& t) { t.shape = nullptr; }), OW_ERROR_SHAPE, "a shape"));
  EXPECT_TRUE(gives(set([](DLTensor& t) { t.dtype.lanes = 4; }), OW_ERROR_DTYPE, "x4"));
  EXPECT_TRUE(
      gives(set([](DLTensor& t) { t.device.device_type = kDLMetal; }), OW_ERROR_DEVICE, "CUDA"));
  EXPECT_EQ(inferred(call), "f32[2]");
}

TEST(CWithoutData, ShapesFollowTheOptionsUntilThoseAreReset) {
  const CCall call = described("conv", {{1'000'000, 64, 224, 224}, {8, 64, 3, 3}}, DType::bf16);
  EXPECT_EQ(inferred(call), "bf16[1000000, 8, 222, 222]");
  ok(ow_set_int(ow_call_options(call), "stride", 2));
  EXPECT_EQ(inferred(call), "bf16[1000000, 8, 111, 111]");
  ok(ow_fields_reset(ow_call_options(call)));
  EXPECT_EQ(inferred(call), "bf16[1000000, 8, 222, 222]");
}

TEST(CWithoutData, ARunIsRefused) {
  EXPECT_TRUE(is_invalid(ow_call_run(described("relu", {{2}}), nullptr), "data is null"));
  Shape shape = {2};
  const DLTensor nowhere = tensor_over(nullptr, shape);
  const CCall into_nowhere = call_of("relu", {iota({2})});
  ok(ow_call_set_output_tensor(into_nowhere, 0, OW_WRITE, &nowhere));
  EXPECT_TRUE(is_invalid(ow_call_run(into_nowhere, nullptr), "data is null"));
  const CCall fused = call_of("relu", {iota({2})});
  std::int32_t value = 0;
  ok(ow_call_add_operand_tensor(fused, &nowhere, &value));
  EXPECT_TRUE(is_invalid(ow_call_run(fused, nullptr), "data is null"));
}

TEST(CWithoutData, AnInvalidCallHasNoSupportAndAReason) {
  const CCall call = described("matmul", {{2, 3}, {4, 5}});
  std::int32_t support = -1;
  const char* reason = nullptr;
  ok(ow_call_support(call, nullptr, &support, &reason));
  EXPECT_EQ(support, OW_SUPPORT_NONE);
  EXPECT_THAT(reason, HasSubstr("matmul"));
  expect_nulls_rejected(ow_call_support, call, nullptr, &support, nullptr);
}

TEST(CWithoutData, SupportDependsOnTheContextsKernels) {
  const CCall call = described("matmul", {{2, 3}, {3, 5}});
  EXPECT_EQ(support_of(call), OW_SUPPORT_DIRECT);
  CPolicy policy;
  ok(ow_policy_create(policy.place()));
  ok(ow_set_string(ow_policy_fields(policy), "only", "reference"));
  EXPECT_EQ(support_of(call, new_context(policy)), OW_SUPPORT_REFERENCE);
  ok(ow_set_string(ow_policy_fields(policy), "deny", "reference"));
  EXPECT_EQ(support_of(call, new_context(policy)), OW_SUPPORT_NONE);
}

TEST(CWithoutData, OperandsDoNotOverlapAndAreNeverTunedOn) {
  CPolicy policy;
  ok(ow_policy_create(policy.place()));
  ok(ow_set_int(ow_policy_fields(policy), "tune", 1));
  const CCall call = described("matmul", {{7, 7}, {7, 7}});
  Shape shape = {7, 7};
  const DLTensor destination = tensor_over(nullptr, shape);
  ok(ow_call_set_output_tensor(call, 0, OW_WRITE, &destination));
  EXPECT_EQ(support_of(call, new_context(policy)), OW_SUPPORT_DIRECT);
}

TEST(CSupport, ItIsDirectExactlyIfAStrictRunPasses) {
  const Array x = iota({4, 4});
  const CCall call = call_of("matmul", {x, x});
  const FreshContext strict({.strict = true});
  EXPECT_EQ(support_of(call), OW_SUPPORT_DIRECT);
  ok(ow_call_run(call, nullptr));
  ok(ow_call_set_output(call, 0, OW_WRITE, to_c(x)));
  EXPECT_EQ(support_of(call), OW_SUPPORT_COPIES);
  EXPECT_TRUE(gives(ow_call_run(call, nullptr), OW_ERROR_STRICT, "temporary"));
}

}  // namespace
}  // namespace opweave::testing
