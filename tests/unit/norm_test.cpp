#include "opweave/ops/norm.hpp"

#include "opweave/ops/add_norm.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

Array floats(const Shape& shape, const Floats& values) { return Array::from_values(shape, values); }

/// Four elements with a mean of 3 and a variance of 4, which share their statistics in every norm.
struct Norms : ::testing::Test {
  Array x = floats({1, 1, 4}, {1, 1, 5, 5});
  Array grad = floats({1, 1, 4}, {4, 0, 2, 2});
  Array scale = full({1}, 2);
  Array bias = full({1}, 10);
  Floats result = {8, 8, 12, 12};

  void expect_gradients(const NormGradients<Array>& gradients) const {
    EXPECT_TRUE(holds(gradients.x, {2, -2, 0, 0}));
    EXPECT_TRUE(holds(gradients.scale, {0}));
    EXPECT_TRUE(holds(gradients.bias, {8}));
  }
};

TEST_F(Norms, BatchNormTakesItsStatisticsAsConstants) {
  const Array mean = full({1}, 1);
  const Array variance = full({1}, 16);
  EXPECT_TRUE(holds(batch_norm(x, mean, variance, scale, bias, {0}), {10, 10, 12, 12}));
  const auto gradients = batch_norm_backward(grad, x, mean, variance, scale, bias, {0});
  EXPECT_TRUE(holds(gradients.x, {2, 0, 1, 1}));
  EXPECT_TRUE(holds(gradients.scale, {4}));
  EXPECT_TRUE(holds(gradients.bias, {8}));
}

TEST_F(Norms, AddingFirstGivesTheNormOfTheSumAndTheSum) {
  const Array part = floats({1, 1, 4}, {-3, 1, 3, 3});
  const auto layer = add_layer_norm_saving(part, grad, full({4}, 2), full({4}, 10), {.epsilon = 0});
  EXPECT_TRUE(holds(layer.sum, {1, 1, 5, 5}));
  EXPECT_TRUE(holds(layer.result, result));
  EXPECT_TRUE(holds(layer.mean, {3}));
  EXPECT_TRUE(holds(layer.rstd, {0.5}));
  EXPECT_TRUE(holds(add_layer_norm(part, grad, {}, {}, {.epsilon = 0}).result, {-1, -1, 1, 1}));

  const auto rms = add_rms_norm_saving(part, grad, {}, {.epsilon = 3});
  EXPECT_TRUE(holds(rms.result, {0.25, 0.25, 1.25, 1.25}));
  EXPECT_TRUE(holds(rms.rstd, {0.25}));
  add_rms_norm(part, grad, {}, {.epsilon = 3}, {into(part), into(grad)});
  EXPECT_TRUE(holds(part, {0.25, 0.25, 1.25, 1.25}));
  EXPECT_TRUE(holds(grad, {1, 1, 5, 5}));
  EXPECT_TRUE(
      fails([&] { add_rms_norm(x, scale); }, ErrorCode::shape, {"add_rms_norm", "residual"}));
}

TEST_F(Norms, TrainingUpdatesTheRunningStatisticsOrTheirDestinations) {
  const Array mean = full({1}, 7);
  const Array variance = full({1}, 8);
  const BatchNormTrainingOptions options{.epsilon = 0, .momentum = 0.75};
  EXPECT_TRUE(holds(batch_norm_training(x, mean, variance, scale, bias, options), result));
  const auto saved = batch_norm_training_saving(x, mean, variance, scale, bias, options,
                                                {.running_mean = into(full({1}, 0))});
  EXPECT_TRUE(holds(mean, {4}));
  EXPECT_TRUE(holds(saved.running_mean, {3.25}));
  EXPECT_TRUE(holds(saved.running_variance, {5.5}));
  EXPECT_TRUE(holds(variance, {5.5}));
  expect_gradients(batch_norm_training_backward(grad, x, saved.mean, saved.rstd, scale, bias));
}

TEST_F(Norms, GroupNormSavesWhatItsBackwardTakes) {
  EXPECT_TRUE(holds(group_norm(x, scale, bias, {.epsilon = 0}), result));
  const auto saved = group_norm_saving(x, scale, bias, {.epsilon = 0});
  EXPECT_TRUE(holds(saved.result, result));
  expect_gradients(group_norm_backward(grad, x, saved.mean, saved.rstd, scale, bias));
}

TEST_F(Norms, InstanceNormSavesWhatItsBackwardTakes) {
  EXPECT_TRUE(holds(instance_norm(x, scale, bias, {.epsilon = 0}), result));
  const auto saved = instance_norm_saving(x, scale, bias, {.epsilon = 0});
  EXPECT_TRUE(holds(saved.result, result));
  expect_gradients(instance_norm_backward(grad, x, saved.mean, saved.rstd, scale, bias));
}

TEST_F(Norms, LayerNormHasAParameterForEachPosition) {
  scale = full({4}, 2);
  bias = full({4}, 10);
  EXPECT_TRUE(holds(layer_norm(x, scale, bias, {.epsilon = 0}), result));
  const auto saved = layer_norm_saving(x, scale, bias, {.epsilon = 0});
  const auto gradients = layer_norm_backward(grad, x, saved.mean, saved.rstd, scale, bias);
  EXPECT_TRUE(holds(gradients.x, {2, -2, 0, 0}));
  EXPECT_TRUE(holds(gradients.scale, {-4, 0, 2, 2}));
  EXPECT_TRUE(holds(gradients.bias, {4, 0, 2, 2}));
}

TEST_F(Norms, RmsNormDoesNotCenter) {
  scale = full({4}, 2);
  EXPECT_TRUE(holds(rms_norm(x, scale, {.epsilon = 3}), {0.5, 0.5, 2.5, 2.5}));
  const auto saved = rms_norm_saving(x, scale, {.epsilon = 3});
  const auto gradients = rms_norm_backward(grad, x, saved.rstd, scale);
  EXPECT_TRUE(holds(gradients.x, {1.8125, -0.1875, 0.0625, 0.0625}));
  EXPECT_TRUE(holds(gradients.scale, {1, 0, 2.5, 2.5}));
}

TEST_F(Norms, LrnDividesByAPowerOfTheSquares) {
  const Array threes = full({1, 1, 1}, 3);
  const LrnOptions options{.size = 1, .alpha = 1, .k = 7};
  EXPECT_TRUE(holds(lrn(threes, options), {0.375}));
  EXPECT_TRUE(holds(lrn_backward(full({1, 1, 1}, 256), threes, options), {5}));
}

}  // namespace
}  // namespace opweave::testing
