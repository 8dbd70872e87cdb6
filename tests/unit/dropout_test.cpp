#include "opweave/ops/dropout.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Dropout, DropsWhereTheWordIsBelowTheProbability) {
  // The first block's words are 0.40, 0.88, 0.74 and 0.61 of their range.
  EXPECT_TRUE(holds(dropout(iota({4}), {.probability = 0.75}), {0, 4, 0, 0}));
  EXPECT_TRUE(holds(dropout_backward(full({4}, 1), {.probability = 0.5}), {0, 2, 2, 2}));
}

TEST(Dropout, TakesOneCounterForFourElements) {
  EXPECT_EQ(dropout_advance(0), 0);
  EXPECT_EQ(dropout_advance(8), 2);
  EXPECT_EQ(dropout_advance(9), 3);
}

}  // namespace
}  // namespace opweave::testing
