// Arrays past 2^31 elements, with a mark where a 32-bit offset would not reach. They need
// OPWEAVE_LARGE_TESTS=1 and 14 GiB.

#include "core/system/environment.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

constexpr std::int64_t kRows = (1 << 25) + 8;
constexpr std::int64_t kWidth = 64;
static_assert(kRows * kWidth > std::int64_t{1} << 31);

struct Large : ::testing::Test {
  void SetUp() override {
    if (!environment("OPWEAVE_LARGE_TESTS")) GTEST_SKIP() << "OPWEAVE_LARGE_TESTS is not set";
  }

  /// Ones, but for a last element of 3.
  static Array marked(DType dtype) {
    const Array x = fill({{kRows, kWidth}, dtype, 1});
    fill({{}, dtype, 3}, into(x.index(0, -1).index(0, -1)));
    return x;
  }

  /// The first element and the last.
  static Floats ends(const Array& array) {
    Array first = array;
    Array last = array;
    while (first.rank() > 0) {
      first = first.index(0, 0);
      last = last.index(0, -1);
    }
    return {first.to_vector()[0], last.to_vector()[0]};
  }

  /// So that no call falls back to the reference, which would need 16 GiB for each operand.
  FreshContext context{{.deny = {"reference"}}};
};

TEST_F(Large, ElementsAreMappedMovedAndPicked) {
  const Array x = marked(DType::u8);
  EXPECT_EQ(ends(add(x, x)), Floats({2, 6}));
  EXPECT_EQ(ends(x.astype(DType::f16)), Floats({1, 3}));
  EXPECT_EQ(ends(x.to_layout("ba")), Floats({1, 3}));
  EXPECT_EQ(ends(concat(std::array{x, x}, {.axis = 1})), Floats({1, 3}));
  EXPECT_EQ(ends(pad(x, {.before = 1, .value = 7})), Floats({7, 3}));
  const Array rows = Array::from_values<std::int64_t>({2}, {0, kRows - 1});
  EXPECT_EQ(ends(index_select(x, rows)), Floats({1, 3}));
  copy(x.slice(0, {1}), {}, into(x.slice(0, {0, -1})));
  EXPECT_EQ(ends(x.index(0, -2)), Floats({1, 3}));
}

TEST_F(Large, ElementsAreReduced) {
  const Array x = marked(DType::bf16);
  EXPECT_EQ(argmax(x).to_vector<std::int64_t>()[0], x.size() - 1);
  EXPECT_EQ(ends(max(x, {.axes = 0})), Floats({1, 3}));
  EXPECT_EQ(ends(sum(x, {.axes = 1})), Floats({64, 66}));
  EXPECT_EQ(ends(mean(x)), Floats({1, 1}));
  EXPECT_EQ(ends(cumsum(x)), Floats({1, 66}));
  EXPECT_EQ(ends(layer_norm(x)), Floats({0, 7.9375}));
}

TEST_F(Large, ImagesAndMatricesGoThroughLayers) {
  const Array x = marked(DType::f32);
  const Array image = x.reshape({8, -1, 1, kWidth}).permute({0, 3, 1, 2});
  const Array weights = freeze(full({2, kWidth}, 1));
  EXPECT_EQ(ends(linear(x, weights)), Floats({64, 66}));
  EXPECT_EQ(ends(conv(image, weights.reshape({2, kWidth, 1, 1}))), Floats({64, 66}));
  EXPECT_EQ(ends(global_max_pool(image)), Floats({1, 3}));
  EXPECT_EQ(ends(max_pool(x.reshape({8, 1, -1, kWidth}), {.kernel = {1, 8}})), Floats({1, 3}));
}

TEST_F(Large, AnEngineHasAnArenaOfThatSize) {
  Engine engine({.inputs = {{"x", DType::u8}}, .body = [](const NamedArrays& a) {
                   return std::vector{max(add(a.at("x"), a.at("x")), {.axes = 1})};
                 }});
  EXPECT_EQ(ends(engine.run({{"x", marked(DType::u8)}})[0]), Floats({2, 6}));
  EXPECT_GE(engine.usage().arena, kRows * kWidth);
}

}  // namespace
}  // namespace opweave::testing
