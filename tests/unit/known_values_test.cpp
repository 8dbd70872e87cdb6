// Small inputs on which other libraries have given wrong answers, each on every family of kernels.

#include <algorithm>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

class KnownValues : public ::testing::TestWithParam<Policy> {
 protected:
  FreshContext context_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, KnownValues,
                         ::testing::Values(Policy{.only = {"onednn", "highway"}},
                                           Policy{.only = {"onednn", "highway"},
                                                  .deny = {"highway.conv", "highway.matmul"}},
                                           Policy{.only = {"onednn", "highway"},
                                                  .deny = {"highway.conv", "highway.matmul",
                                                           "highway.strided"}},
                                           Policy{.only = {"reference"}}));

TEST_P(KnownValues, ReluKeepsNaNAloneAndFused) {
  const Array x = Array::from_values({1, 1, 1, 3}, {kNaN, -1.0F, 2.0F});
  EXPECT_TRUE(holds(relu(x), {kNaN, 0, 2}));
  EXPECT_TRUE(holds(conv(x, full({1, 1, 1, 1}, 1), {}, {}, {}, Epilogue().relu()), {kNaN, 0, 2}));
  EXPECT_TRUE(
      holds(matmul(x.reshape({3, 1}), full({1, 1}, 1), {}, Epilogue().relu()), {kNaN, 0, 2}));
}

TEST_P(KnownValues, ReluOfAReversedView) {
  EXPECT_TRUE(
      holds(relu(Array::from_values({3}, {-1.0F, 2.0F, 3.0F}).slice(0, {.step = -1})), {3, 2, 0}));
}

TEST_P(KnownValues, MaxPoolKeepsNaNAndMinusInfinity) {
  EXPECT_TRUE(holds(max_pool(Array::from_values({1, 1, 2, 2}, {1.0F, kNaN, 3.0F, 2.0F})), {kNaN}));
  EXPECT_TRUE(holds(max_pool(full({1, 1, 2, 2}, -kInfinity)), {-kInfinity}));
}

TEST_P(KnownValues, CeilModeStartsNoWindowInThePadding) {
  const Array x = Array::from_values({1, 1, 2, 2}, counting(4, 1));
  EXPECT_TRUE(holds(max_pool(x, {.kernel = 3, .stride = 3, .padding = 1, .ceil_mode = true}), {4}));
}

TEST_P(KnownValues, NaNInScratchMemoryDoesNotLeakThroughPadding) {
  const Array x = full({1, 3, 2, 2}, 1, "nChw16c");
  const Array weights = full({1, 3, 1, 1}, 1);
  const Array y = Array::empty({DType::f32, {1, 1, 2, 2}, "nChw8c"});
  std::ranges::fill(context_.reserve_scratch(1 << 20), std::byte{0xFF});
  EXPECT_TRUE(holds(conv(x, weights, {}, {}, into(y)), Floats(4, 3)));
}

TEST_P(KnownValues, ConcatOfBlockedChannelsAndAPlainOne) {
  const Array joined =
      concat(std::array{iota({1, 32, 1, 1}, "nChw16c"), full({1, 1, 1, 1}, 32)}, {1});
  EXPECT_EQ(joined.shape(), Shape({1, 33, 1, 1}));
  EXPECT_TRUE(holds(joined, counting(33)));
}

TEST_P(KnownValues, ConcatWithAnEmptyPieceAfterOneWithout) {
  EXPECT_TRUE(holds(concat(std::array{full({1}, 1), full({1}, 2), full({1}, 3)}), {1, 2, 3}));
  EXPECT_TRUE(holds(concat(std::array{full({1}, 1), full({0}, 2), full({1}, 3)}), {1, 3}));
}

TEST_P(KnownValues, WeightsThatAreNotFrozenAreReadAfresh) {
  Floats memory = {1, 2};
  const Array weights = Array::borrow(memory.data(), {DType::f32, {1, 2, 1, 1}});
  const Array x = full({1, 2, 1, 1}, 1);
  EXPECT_TRUE(holds(conv(x, weights), {3}));
  memory[0] = 10;
  EXPECT_TRUE(holds(conv(x, weights), {12}));
}

TEST_P(KnownValues, QuantizedConvOfOnePixel) {
  const Array x = Array::from_values<std::uint8_t>({1, 2, 1}, {1, 2});
  const Array weights = Array::from_values<std::int8_t>({1, 2, 3}, {1, 10, 1, 1, 100, 1});
  EXPECT_TRUE(holds(quantized_conv({x}, {weights}, {}, {}, {.padding = 1}), {210}));
}

TEST_P(KnownValues, ABroadcastOperandIsRead) {
  const Array rows = iota({2}).broadcast_to({3, 2, 2});
  EXPECT_TRUE(holds(matmul(rows, rows.transpose()), Floats(12, 1)));
}

}  // namespace
}  // namespace opweave::testing
