#include "opweave/ops/conv.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Conv, TheTransposedFormSpreadsEachValueOverAWindow) {
  const Array x = Array::from_values({1, 1, 2}, Floats{1, 2});
  const Array weights = Array::from_values({1, 1, 2}, Floats{3, 5});
  const ConvTransposeOptions options{.stride = 2, .output_padding = 1};
  EXPECT_TRUE(holds(conv_transpose(x, weights, full({1}, -4), options, {}, Epilogue().relu()),
                    {0, 1, 2, 6, 0}));

  const auto [dx, dw, db] = conv_transpose_backward(iota({1, 1, 5}), x, weights, options);
  EXPECT_TRUE(holds(dx, {5, 21}));
  EXPECT_TRUE(holds(dw, {4, 7}));
  EXPECT_TRUE(holds(db, {10}));
}

}  // namespace
}  // namespace opweave::testing
