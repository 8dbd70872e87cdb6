#include "opweave/ops/movement.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Movement, SplitGivesNewPiecesOrFillsTheGivenOnes) {
  const std::vector<Array> pieces = split(iota({5}), {.sizes = 3});
  ASSERT_EQ(pieces.size(), 2U);
  EXPECT_TRUE(holds(pieces[0], {0, 1, 2}));
  const Output out[] = {skip(), add_to(pieces[1])};
  EXPECT_FALSE(split(iota({5}), {.sizes = {3, 2}}, out)[0]);
  EXPECT_TRUE(holds(pieces[1], {6, 8}));
}

TEST(Movement, PadAndItsBackward) {
  const PadOptions options{.before = 2, .after = 1, .mode = PadMode::reflect};
  EXPECT_TRUE(holds(pad(iota({3}), options), {2, 1, 0, 1, 2, 1}));
  EXPECT_TRUE(holds(pad_backward(full({6}, 1), options), {1, 3, 2}));
}

TEST(Movement, FillAndRange) {
  EXPECT_TRUE(holds(fill({.shape = {2}, .value = 1.5}), {1.5, 1.5}));
  EXPECT_TRUE(holds(range({.start = 5, .stop = 0, .step = -2}), {5, 3, 1}));
}

}  // namespace
}  // namespace opweave::testing
