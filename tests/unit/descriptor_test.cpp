#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

constexpr DType f32 = DType::f32;

TEST(Descriptor, TagsNameTheirLayouts) {
  for (const char* tag : {"nchw", "nhwc", "chwn", "nChw8c", "nChw16c"}) {
    EXPECT_EQ(Descriptor(f32, {2, 35, 4, 5}, tag).layout(), tag);
  }
  for (const char* tag : {"ncw", "nwc", "nCw8c", "nCw16c"})
    EXPECT_EQ(Descriptor(f32, {2, 35, 4}, tag).layout(), tag);
  for (const char* tag : {"ncdhw", "ndhwc", "nCdhw8c", "nCdhw16c"}) {
    EXPECT_EQ(Descriptor(f32, {2, 35, 4, 5, 6}, tag).layout(), tag);
  }
  EXPECT_EQ(Descriptor(f32, {2, 3, 4, 5}, "acdb").layout(), "nhwc");
  EXPECT_EQ(Descriptor(f32, {35, 4, 5}, "Abc16a").layout(), "Abc16a");
  EXPECT_EQ(Descriptor(f32, {2, 3, 4, 5}, "hwio").strides(), Dims({1, 2, 30, 6}));
  EXPECT_EQ(Descriptor(f32, {1, 1, 4, 5}, "nhwc").layout(), "nhwc");
  EXPECT_EQ(Descriptor::strided(f32, {2, 3}, {8, 2}).layout(), "strided");
}

TEST(Descriptor, ALayoutIsTakenInAnyCase) {
  for (const auto& [given, usual] : {std::pair{"NHWC", "nhwc"},
                                     {"Channels_Last", "nhwc"},
                                     {"ROW_MAJOR", "nchw"},
                                     {"nchw8c", "nChw8c"},
                                     {"NCHW8C", "nChw8c"}}) {
    EXPECT_EQ(Descriptor(f32, {2, 3, 4, 5}, given).layout(), usual);
  }
}

TEST(Descriptor, BadTagsAreErrors) {
  for (const char* tag :
       {"", "nch", "nchww", "nnhw", "nChw", "Nchw8c", "nchw8z", "nChw8h", "nChwc", "nChw12c",
        "nChw0c", "nChw-8c", "NChw8n8c", "nChw99999999999999999999c"}) {
    EXPECT_TRUE(fails([&] { Descriptor(f32, {2, 3, 4, 5}, tag); }, ErrorCode::invalid_argument))
        << tag;
  }
}

TEST(Descriptor, BlockedLayoutsArePadded) {
  const Descriptor d(f32, {2, 20, 3, 3}, "nChw16c");
  EXPECT_TRUE(d.is_padded());
  EXPECT_EQ(d.extent().size(), 2 * 32 * 9 * 4);
  EXPECT_EQ(d.offset_of({1, 17, 2, 1}), (32 * 9) + (16 * 9) + (7 * 16) + 1);
}

TEST(Descriptor, LayoutsMatchWhenTheyAddressTheSameBytes) {
  const auto match = [](const Shape& shape, const char* a, const char* b) {
    return Descriptor(f32, shape, a).matches(Descriptor(f32, shape, b));
  };
  EXPECT_TRUE(match({2, 8, 1, 1}, "nchw", "nhwc"));
  EXPECT_TRUE(match({2, 8, 3, 3}, "nChw8c", "nhwc"));
  EXPECT_TRUE(match({2, 16, 1, 1}, "nChw8c", "nChw16c"));
  EXPECT_FALSE(match({2, 8, 3, 3}, "nchw", "nhwc"));
  EXPECT_FALSE(match({1, 3, 1, 1}, "nChw8c", "nchw")) << "padding belongs to the array";
  EXPECT_EQ(Descriptor::strided(f32, {1, 4}, {77, 1}), Descriptor(f32, {1, 4}));
}

TEST(Descriptor, SizesAreChecked) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  EXPECT_TRUE(fails([] { Descriptor(f32, {kHuge, kHuge}); }, ErrorCode::overflow, {"too large"}));
  EXPECT_TRUE(fails([] { Descriptor(f32, {0, kHuge, kHuge}); }, ErrorCode::overflow));
  EXPECT_TRUE(fails([] { Descriptor::strided(f32, {kHuge}, {kHuge}); }, ErrorCode::overflow));
  EXPECT_TRUE(fails([] { Descriptor::strided(f32, {2}, {INT64_MIN}); }, ErrorCode::overflow));
  EXPECT_TRUE(fails([] { Descriptor(f32, {2, -3}); }, ErrorCode::shape, {"[2, -3]"}));
  EXPECT_TRUE(fails([] { Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}; }, ErrorCode::shape, {"at most 8"}));
  EXPECT_TRUE(fails([] { Array::empty({f32, {kHuge, 1 << 17}}); }, ErrorCode::out_of_memory));
  EXPECT_TRUE(
      fails([] { Array(Storage::allocate(15), {f32, {4}}); }, ErrorCode::shape, {"does not fit"}));
}

}  // namespace
}  // namespace opweave::testing
