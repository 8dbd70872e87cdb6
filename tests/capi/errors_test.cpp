#include <limits>
#include <thread>

#include "handles.hpp"
#include "opweave/interop/dlpack.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;

/// Something valid for every parameter.
struct CErrors : ::testing::Test {
  CArray array = to_c(iota({2}));
  CCall call = call_of("copy", {iota({2})});
  ow_fields* fields = ow_call_options(call);
  ow_array* made = nullptr;
  const char* string = "f32";
  std::int32_t count = 0;
  std::int64_t number = 1;
  std::uint32_t flags = 0;
};

TEST_F(CErrors, ArrayFunctionsRejectNull) {
  DLManagedTensorVersioned* const tensor = to_dlpack(iota({2}));
  DLManagedTensorVersioned* exported = nullptr;
  const std::int64_t* sizes = nullptr;
  DLDevice device = kCpu;
  void* data = nullptr;
  expect_nulls_rejected(ow_array_from_dlpack, tensor, &made);
  expect_nulls_rejected(ow_array_borrow, &tensor->dl_tensor, &made);
  tensor->deleter(tensor);
  expect_nulls_rejected(ow_array_to_dlpack, array, &exported);
  expect_nulls_rejected(ow_array_empty, "f32", 1, &number, "a", kCpu, nullptr, &made);
  expect_nulls_rejected(ow_array_to_layout, array, "a", nullptr, &made);
  expect_nulls_rejected(ow_array_freeze, array, nullptr, &made);
  expect_nulls_rejected(ow_array_shape, array, &count, &sizes);
  expect_nulls_rejected(ow_array_strides, array, &sizes);
  expect_nulls_rejected(ow_array_dtype, array, &string);
  expect_nulls_rejected(ow_array_layout, array, &string);
  expect_nulls_rejected(ow_array_device, array, &device);
  expect_nulls_rejected(ow_array_data, array, &data);
  expect_nulls_rejected(ow_array_flags, array, &flags);
}

TEST_F(CErrors, FieldFunctionsRejectNull) {
  expect_nulls_rejected(ow_set_int, fields, "dtype", 1);
  expect_nulls_rejected(ow_set_real, fields, "dtype", 1);
  expect_nulls_rejected(ow_set_ints, fields, "dtype", 1, &number);
  expect_nulls_rejected(ow_set_string, fields, "dtype", string);
  expect_nulls_rejected(ow_set_strings, fields, "dtype", 1, &string);
  expect_nulls_rejected(ow_set_none, fields, "dtype");
  expect_nulls_rejected(ow_field_count, fields, &count);
  expect_nulls_rejected(ow_field_describe, fields, 0, nullptr, nullptr, nullptr, nullptr);
  expect_nulls_rejected(ow_field_choice, fields, 0, 0, &string);
  expect_nulls_rejected(ow_field_value, fields, 0, &string);
  string = nullptr;
  EXPECT_TRUE(is_invalid(ow_set_strings(fields, "dtype", 1, &string), "is null"));
  EXPECT_EQ(ow_call_options(nullptr), nullptr);
  EXPECT_EQ(ow_policy_fields(nullptr), nullptr);
}

TEST_F(CErrors, ContextAndOperatorFunctionsRejectNull) {
  ow_policy* policy = nullptr;
  ow_context* context = nullptr;
  expect_nulls_rejected(ow_policy_create, &policy);
  expect_nulls_rejected(ow_context_create, nullptr, nullptr, nullptr, nullptr, &context);
  expect_nulls_rejected(ow_counter_count, &count);
  expect_nulls_rejected(ow_counter_name, 0, &string);
  expect_nulls_rejected(ow_context_counter, nullptr, "direct", &number);
  expect_nulls_rejected(ow_context_scratch_size, nullptr, &number);
  expect_nulls_rejected(ow_operator_count, &count);
  expect_nulls_rejected(ow_operator_name, 0, &string);
  expect_nulls_rejected(ow_operator_describe, "relu", nullptr, nullptr, nullptr, nullptr);
  expect_nulls_rejected(ow_operator_input, "relu", 0, nullptr, nullptr);
  expect_nulls_rejected(ow_operator_output, "relu", 0, nullptr, nullptr);
}

TEST_F(CErrors, CallFunctionsRejectNull) {
  ow_call* created = nullptr;
  expect_nulls_rejected(ow_call_create, "relu", &created);
  expect_nulls_rejected(ow_call_set_input, call, 0, nullptr);
  expect_nulls_rejected(ow_call_set_output, call, 0, OW_ACCUMULATE, array);
  expect_nulls_rejected(ow_call_add_epilogue, call, "relu", nullptr);
  expect_nulls_rejected(ow_call_clear, call);
  expect_nulls_rejected(ow_call_output_count, call, &count);
  expect_nulls_rejected(ow_call_infer, call, 0, nullptr, nullptr, nullptr);
  expect_nulls_rejected(ow_call_explain, call, nullptr, nullptr, nullptr, nullptr);
  expect_nulls_rejected(ow_call_run, call, nullptr);
  expect_nulls_rejected(ow_call_result, call, 0, &made);
}

TEST_F(CErrors, IndicesOutOfRangeAreRejected) {
  ok(ow_call_run(call, nullptr));
  for (const std::int32_t index : {-1, std::numeric_limits<std::int32_t>::max()}) {
    const std::string fragment = "the index is " + std::to_string(index);
    EXPECT_TRUE(is_invalid(ow_call_set_input(call, index, array), fragment));
    EXPECT_TRUE(is_invalid(ow_call_set_output(call, index, OW_WRITE, array), fragment));
    EXPECT_TRUE(is_invalid(ow_call_infer(call, index, &string, nullptr, nullptr), fragment));
    EXPECT_TRUE(is_invalid(ow_call_result(call, index, &made), fragment));
    EXPECT_TRUE(is_invalid(ow_field_value(fields, index, &string), fragment));
    EXPECT_TRUE(is_invalid(ow_field_choice(fields, 0, index, &string), fragment));
    EXPECT_TRUE(is_invalid(ow_counter_name(index, &string), fragment));
    EXPECT_TRUE(is_invalid(ow_operator_name(index, &string), fragment));
    EXPECT_TRUE(is_invalid(ow_operator_input("relu", index, &string, &flags), fragment));
  }
  EXPECT_TRUE(is_invalid(ow_call_set_input(call, 1, array), "1 inputs"));
}

TEST_F(CErrors, UnknownNamesAndRequestsAreRejected) {
  EXPECT_TRUE(is_invalid(ow_call_set_output(call, 0, 3, array), "the request is 3"));
  EXPECT_TRUE(is_invalid(ow_call_set_output(call, 0, 256, array), "the request is 256"));
  EXPECT_TRUE(is_invalid(ow_call_set_output(call, 0, OW_SKIP, array), "expected none"));
  EXPECT_TRUE(is_invalid(ow_call_create("convolve", call.place()), "no operator 'convolve'"));
}

TEST_F(CErrors, ABadDestinationGivesItsOwnCode) {
  const auto run_into = [&](const Array& destination) {
    ok(ow_call_set_output(call, 0, OW_WRITE, to_c(destination)));
    return ow_call_run(call, nullptr);
  };
  EXPECT_TRUE(gives(run_into(iota({2}).as_read_only()), OW_ERROR_READ_ONLY, "read-only"));
  EXPECT_TRUE(gives(run_into(iota({1}).broadcast_to({2})), OW_ERROR_OVERLAP, "itself"));
  EXPECT_TRUE(gives(run_into(iota({2}).astype(DType::f16)), OW_ERROR_DTYPE, "f16"));
}

TEST_F(CErrors, TheMessageBelongsToItsThreadAndOutlastsASuccess) {
  ASSERT_NE(ow_call_create("first", call.place()), OW_OK);
  const char* const message = ow_error_message();
  std::thread([] {
    EXPECT_STREQ(ow_error_message(), "");
    EXPECT_TRUE(is_invalid(ow_call_clear(nullptr), "ow_call_clear: call is null"));
  }).join();
  ok(ow_operator_count(&count));
  EXPECT_THAT(message, HasSubstr("'first'"));
}

TEST_F(CErrors, ALongMessageIsCutOff) {
  ASSERT_NE(ow_call_create(std::string(10000, 'x').c_str(), call.place()), OW_OK);
  EXPECT_EQ(std::string(ow_error_message()).size(), 4095U);
}

}  // namespace
}  // namespace opweave::testing
