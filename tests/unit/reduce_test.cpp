#include "opweave/ops/reduce.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

Array matrix() { return Array::from_values({2, 3}, Floats{2, 0, 4, 3, 3, 6}); }

TEST(Reduce, EachFunctionCallsItsOperator) {
  const Array x = matrix();
  EXPECT_TRUE(holds(sum(x), {18}));
  EXPECT_TRUE(holds(prod(x, {.axes = 1}), {0, 54}));
  EXPECT_TRUE(holds(mean(x, {.axes = 1}), {2, 4}));
  EXPECT_TRUE(holds(variance(x, {.axes = 1}), {4, 3}));
  EXPECT_TRUE(holds(min(x, {.axes = 0}), {2, 0, 4}));
  EXPECT_TRUE(holds(max(x, {.axes = 0}), {3, 3, 6}));
  EXPECT_TRUE(holds(argmin(x, {.axes = 1}), {1, 0}));
  EXPECT_TRUE(holds(argmax(x), {5}));
  EXPECT_TRUE(holds(all(x, {.axes = 1}), {0, 1}));
  EXPECT_TRUE(holds(any(x, {.axes = 1}), {1, 1}));
  EXPECT_TRUE(holds(cumsum(x), {2, 2, 6, 3, 6, 12}));
}

TEST(Reduce, EachBackwardTakesTheGradientFirst) {
  const Array x = matrix();
  const Array grad = Array::from_values({2}, Floats{1, 2});
  EXPECT_TRUE(holds(sum_backward(grad, {2, 2}, {.axes = 1}), {1, 1, 2, 2}));
  EXPECT_TRUE(holds(mean_backward(grad, {2, 2}, {.axes = 0}), {0.5, 1, 0.5, 1}));
  EXPECT_TRUE(holds(prod_backward(grad, x, {.axes = 1}), {0, 8, 0, 36, 36, 18}));
  EXPECT_TRUE(holds(variance_backward(grad, x, {.axes = 1}), {0, -2, 2, -2, -2, 4}));
  EXPECT_TRUE(holds(min_backward(grad, x, {.axes = 1}), {0, 1, 0, 1, 1, 0}));
  EXPECT_TRUE(holds(max_backward(grad, x, {.axes = 1}), {0, 0, 1, 0, 0, 2}));
  EXPECT_TRUE(holds(cumsum_backward(grad), {3, 2}));
}

}  // namespace
}  // namespace opweave::testing
