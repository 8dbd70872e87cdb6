#include "opweave/ops/softmax.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Softmax, EachFunctionCallsItsOperator) {
  const Array x = Array::from_values({2}, Floats{3, -kInfinity});
  const Array grad = Array::from_values({2}, Floats{1, 5});
  EXPECT_TRUE(holds(softmax(x), {1, 0}));
  EXPECT_TRUE(holds(log_softmax(x), {0, -kInfinity}));
  EXPECT_TRUE(holds(softmax_backward(grad, full({2}, 0.5)), {-1, 1}));
  EXPECT_TRUE(holds(log_softmax_backward(grad, log_softmax(x)), {-5, 5}));
}

}  // namespace
}  // namespace opweave::testing
