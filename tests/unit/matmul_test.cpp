#include "opweave/ops/matmul.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Matmul, EachFactorHasItsGradient) {
  const auto [da, db] = matmul_backward(full({1, 1}, 2), iota({1, 2}), full({2, 1}, 3));
  EXPECT_TRUE(holds(da, {6, 6}));
  EXPECT_TRUE(holds(db, {0, 2}));
}

TEST(Linear, EachInputHasItsGradient) {
  const auto [dx, dw, db] = linear_backward(full({1, 1}, 2), iota({1, 2}), full({1, 2}, 3));
  EXPECT_TRUE(holds(dx, {6, 6}));
  EXPECT_TRUE(holds(dw, {0, 2}));
  EXPECT_TRUE(holds(db, {2}));
}

}  // namespace
}  // namespace opweave::testing
