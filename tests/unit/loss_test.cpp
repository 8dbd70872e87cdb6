#include "opweave/ops/loss.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Loss, ClassLossesTakeScoresThenTargetsThenWeights) {
  const Array x = Array::from_values({1, 2}, Floats{0, -200});
  const Array targets = full({1}, 1).astype(DType::i64);
  const Array weights = Array::from_values({2}, Floats{5, 3});
  const Array grad = full({}, 2);
  EXPECT_TRUE(holds(cross_entropy(x, targets, weights, {Reduction::sum}), {600}));
  EXPECT_TRUE(holds(cross_entropy_backward(grad, x, targets, weights, {Reduction::sum}), {6, -6}));
  EXPECT_TRUE(holds(nll_loss(x, targets, weights), {200}));
  EXPECT_TRUE(
      holds(nll_loss_backward(grad, targets, weights, x.shape(), {Reduction::sum}), {0, -6}));
}

TEST(Loss, MseHasAGradientForBothOperands) {
  const Array x = Array::from_values({2}, Floats{1, 3});
  const Array targets = full({2}, 0);
  EXPECT_TRUE(holds(mse_loss(x, targets), {5}));
  const MseGradients<Array> gradients = mse_loss_backward(full({}, 2), x, targets);
  EXPECT_TRUE(holds(gradients.x, {2, 6}));
  EXPECT_TRUE(holds(gradients.targets, {-2, -6}));
}

}  // namespace
}  // namespace opweave::testing
