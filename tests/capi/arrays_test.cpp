#include <array>

#include "handles.hpp"

namespace opweave::testing {
namespace {

/// Another library's [2, 3] tensor, stored by columns, which counts its deletions.
struct Foreign {
  std::array<float, 7> data = {-1, 0, 3, 1, 4, 2, 5};
  std::array<std::int64_t, 2> shape = {2, 3};
  std::array<std::int64_t, 2> strides = {1, 2};
  int deletions = 0;
  DLManagedTensorVersioned managed = {
      {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      &deletions,
      [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
      0,
      {data.data(), kCpu, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), sizeof(float)}};
};

template <class T>
T ask(ow_status (*property)(const ow_array*, T*), const ow_array* array) {
  T value{};
  ok(property(array, &value));
  return value;
}

TEST(CArrays, AnImportDescribesTheSameMemory) {
  Foreign foreign;
  CArray array;
  ok(ow_array_from_dlpack(&foreign.managed, array.place()));
  EXPECT_EQ(ask(ow_array_data, array), &foreign.data[1]);
  EXPECT_EQ(shape_of(array), Shape({2, 3}));
  EXPECT_EQ(Dims(std::span(ask(ow_array_strides, array), 2)), Dims({1, 2}));
  EXPECT_STREQ(ask(ow_array_dtype, array), "f32");
  EXPECT_STREQ(ask(ow_array_layout, array), "ba");
  DLDevice device{kDLCUDA, 1};
  ok(ow_array_device(array, &device));
  EXPECT_EQ(std::pair(device.device_type, device.device_id), std::pair(kDLCPU, 0));
  EXPECT_EQ(ask(ow_array_flags, array), 0U);
  EXPECT_EQ(values_of(array), counting(6));
}

TEST(CArrays, TheDeleterRunsOnceAfterTheLastHolder) {
  Foreign foreign;
  CArray array;
  ok(ow_array_from_dlpack(&foreign.managed, array.place()));
  const CCall call = call_of("relu", {});
  DLManagedTensorVersioned* exported = nullptr;
  ok(ow_call_set_input(call, 0, array));
  ok(ow_array_to_dlpack(array, &exported));
  EXPECT_EQ(exported->dl_tensor.data, &foreign.data[1]);

  array.reset();
  exported->deleter(exported);
  EXPECT_EQ(foreign.deletions, 0);
  ok(ow_call_clear(call));
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(CArrays, AFailedImportLeavesTheTensorWithTheCaller) {
  Foreign foreign;
  EXPECT_TRUE(is_invalid(ow_array_from_dlpack(&foreign.managed, nullptr), "null"));
  foreign.managed.dl_tensor.dtype.code = kDLComplex;
  const CArray earlier = to_c(iota({1}));
  ow_array* array = earlier;
  EXPECT_TRUE(gives(ow_array_from_dlpack(&foreign.managed, &array), OW_ERROR_DTYPE, "complex"));
  EXPECT_EQ(array, nullptr);
  EXPECT_EQ(foreign.deletions, 0);
}

TEST(CArrays, ABorrowedArrayKeepsItsOwnShapeButNotItsOwnElements) {
  Foreign foreign;
  CArray array;
  ok(ow_array_borrow(&foreign.managed.dl_tensor, array.place()));
  foreign.shape = foreign.strides = {};
  foreign.data[1] = 9;
  EXPECT_EQ(values_of(array), Floats({9, 1, 2, 3, 4, 5}));
}

TEST(CArrays, ReadOnlyTravelsBothWays) {
  const CArray array = to_c(iota({2}).as_read_only());
  EXPECT_EQ(ask(ow_array_flags, array), OW_ARRAY_READ_ONLY);
  DLManagedTensorVersioned* exported = nullptr;
  ok(ow_array_to_dlpack(array, &exported));
  EXPECT_EQ(exported->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  exported->deleter(exported);
}

TEST(CArrays, EmptyTakesAnyLayout) {
  const Shape shape = {1, 3, 2, 2};
  CArray array;
  ok(ow_array_empty("bf16", 4, shape.begin(), "nChw8c", kCpu, nullptr, array.place()));
  EXPECT_EQ(shape_of(array), shape);
  EXPECT_STREQ(ask(ow_array_dtype, array), "bf16");
  EXPECT_STREQ(ask(ow_array_layout, array), "nChw8c");
  EXPECT_EQ(ask(ow_array_strides, array), nullptr);
  DLManagedTensorVersioned* exported = nullptr;
  EXPECT_TRUE(gives(ow_array_to_dlpack(array, &exported), OW_ERROR_UNSUPPORTED, "to_layout"));

  ok(ow_array_empty("i64", 0, nullptr, "row_major", kCpu, nullptr, array.place()));
  EXPECT_EQ(shape_of(array), Shape());
}

TEST(CArrays, EmptyRejectsWhatCannotExist) {
  CArray array;
  const auto empty = [&](const char* dtype, const std::vector<std::int64_t>& shape,
                         const char* layout = "row_major", DLDevice device = kCpu) {
    return ow_array_empty(dtype, shape.size(), shape.data(), layout, device, nullptr,
                          array.place());
  };
  EXPECT_TRUE(gives(empty("f31", {1}), OW_ERROR_INVALID_ARGUMENT, "f31"));
  EXPECT_TRUE(gives(empty("f32", {-1}), OW_ERROR_SHAPE, "negative"));
  EXPECT_TRUE(gives(empty("f32", std::vector<std::int64_t>(9, 1)), OW_ERROR_SHAPE, "at most 8"));
  EXPECT_TRUE(gives(empty("f32", {1LL << 40, 1LL << 40}), OW_ERROR_OVERFLOW, "too large"));
  EXPECT_TRUE(is_invalid(empty("f32", {1}, "nchw"), "nchw"));
  EXPECT_TRUE(gives(empty("f32", {1}, "a", {kDLVulkan, 0}), OW_ERROR_DEVICE, "type 7"));
  EXPECT_TRUE(
      is_invalid(ow_array_empty("f32", -1, nullptr, "a", kCpu, nullptr, array.place()), "-1"));
}

TEST(CArrays, ToLayoutKeepsTheValues) {
  CArray blocked;
  ok(ow_array_to_layout(to_c(iota({1, 3, 2, 2})), "nChw8c", nullptr, blocked.place()));
  EXPECT_STREQ(ask(ow_array_layout, blocked), "nChw8c");
  EXPECT_EQ(values_of(blocked), counting(12));
}

TEST(CArrays, AFrozenArrayIsASnapshot) {
  Foreign foreign;
  CArray array;
  CArray frozen;
  ok(ow_array_borrow(&foreign.managed.dl_tensor, array.place()));
  ok(ow_array_freeze(array, nullptr, frozen.place()));
  foreign.data = {};
  EXPECT_EQ(values_of(frozen), counting(6));
  EXPECT_EQ(ask(ow_array_flags, frozen), OW_ARRAY_READ_ONLY | OW_ARRAY_FROZEN);
}

}  // namespace
}  // namespace opweave::testing
