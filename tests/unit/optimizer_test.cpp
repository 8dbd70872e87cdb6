#include "opweave/ops/optimizer.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Optimizer, SgdUpdatesItsStateInPlace) {
  const Array parameter = full({1}, 10);
  const Array buffer = full({1}, 4);
  sgd_step(parameter, full({1}, 1), buffer, {.learning_rate = 2, .momentum = 0.5});
  EXPECT_TRUE(holds(parameter, {4}));
  EXPECT_TRUE(holds(buffer, {3}));
}

TEST(Optimizer, AdamWLeavesAnInputAloneThatHasAnotherDestination) {
  const Array parameter = full({1}, 10);
  const AdamWOptions options{
      .learning_rate = 1, .beta1 = 0.5, .beta2 = 0.75, .epsilon = 0, .weight_decay = 0.5};
  const AdamWState<Array> state = adamw_step(parameter, full({1}, 2), full({1}, 6), full({1}, 4),
                                             options, {.parameter = into(full({1}, 0))});
  EXPECT_TRUE(holds(parameter, {10}));
  EXPECT_TRUE(holds(state.parameter, {3}));
  EXPECT_TRUE(holds(state.first_moment, {4}));
  EXPECT_TRUE(holds(state.second_moment, {4}));
}

}  // namespace
}  // namespace opweave::testing
