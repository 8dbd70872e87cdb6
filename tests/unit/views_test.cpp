#include <random>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

bool shares_memory(const Array& a, const Array& b) {
  return a.storage().data() == b.storage().data();
}

TEST(Views, IndexOfABlockedArrayIsAView) {
  const Array blocked = iota({2, 3, 2, 2}, "nChw8c");
  ASSERT_TRUE(blocked.descriptor().is_padded());
  EXPECT_TRUE(holds(blocked.index(0, 1), counting(12, 12)));
  EXPECT_TRUE(shares_memory(blocked.index(0, 1), blocked));
  EXPECT_TRUE(holds(blocked.index(1, -1), {8, 9, 10, 11, 20, 21, 22, 23}));
}

TEST(Views, FlatteningABlockedArrayGivesAReadOnlyCopy) {
  const Array blocked = iota({1, 3, 2, 2}, "nChw8c");
  const FreshContext context;
  const Array flat = blocked.reshape({-1});
  EXPECT_EQ(stats().reorders, 1);
  EXPECT_TRUE(holds(flat, counting(12)));
  EXPECT_TRUE(fails([&] { relu(flat, into(flat)); }, ErrorCode::read_only));
}

TEST(Views, ASliceOfWholeBlocksCanBeWritten) {
  const Array blocked = full({1, 40, 1, 2}, 1, "nChw16c");
  const Array middle = blocked.slice(1, {16, 32});
  copy(full({1, 16, 1, 2}, 5), {}, into(middle));
  Floats expected(80, 1);
  std::fill_n(expected.begin() + 32, 32, 5);
  EXPECT_TRUE(holds(blocked, expected));
}

TEST(Views, ASliceInsideABlockLeavesItsNeighboursAlone) {
  const Array blocked = full({1, 8, 1, 1}, 1, "nChw8c");
  copy(full({1, 3, 1, 1}, 5), {}, into(blocked.slice(1, {0, 3})));
  EXPECT_TRUE(holds(blocked, {5, 5, 5, 1, 1, 1, 1, 1}));
  EXPECT_TRUE(iota({1, 32, 2, 2}, "nChw8c").slice(1, {4, 20}).is_read_only());
}

TEST(Views, ReshapeAroundTheBlockedAxisIsAView) {
  const Array blocked = iota({2, 20, 3, 4}, "nChw8c");
  EXPECT_EQ(blocked.reshape({2, 20, 12}).layout(), "nCw8c");
  EXPECT_TRUE(shares_memory(blocked.reshape({2, 20, 12}), blocked));
}

TEST(Views, SlicesFollowPython) {
  const Array x = iota({5});
  EXPECT_TRUE(holds(x.slice(0, {.step = -1}), {4, 3, 2, 1, 0}));
  EXPECT_TRUE(holds(x.slice(0, {-2, 100}), {3, 4}));
  EXPECT_TRUE(holds(x.slice(0, {3, 0, -2}), {3, 1}));
  EXPECT_TRUE(holds(x.slice(0, {3, 1}), {}));
  EXPECT_TRUE(holds(x.slice(0, {.step = INT64_MIN}), {4}));
}

TEST(Views, BadArgumentsAreErrors) {
  const Array x = iota({2, 3});
  EXPECT_TRUE(fails([&] { x.index(1, 3); }, ErrorCode::invalid_argument, {"index", "3 positions"}));
  EXPECT_TRUE(fails([&] { x.index(2, 0); }, ErrorCode::invalid_argument, {"axis is 2"}));
  EXPECT_TRUE(fails([&] { x.slice(0, {.step = 0}); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(fails([&] { x.permute({0, 0}); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(fails([&] { x.reshape({4, -1}); }, ErrorCode::shape, {"6 elements"}));
  EXPECT_TRUE(fails([&] { x.reshape({-1, -1}); }, ErrorCode::shape));
  EXPECT_TRUE(fails([&] { x.broadcast_to({3}); }, ErrorCode::shape));
  EXPECT_TRUE(fails([] { Array().reshape({1}); }, ErrorCode::invalid_argument));
}

/// The same random view of whatever array it is given.
std::function<Array(const Array&)> random_view(const Shape& shape, std::mt19937& random) {
  const auto below = [&](std::int64_t bound) {
    return static_cast<std::int64_t>(random() % bound);
  };
  const int axis = static_cast<int>(below(shape.size()));
  Shape changed = shape;
  switch (below(5)) {
    case 0: return [=, i = below(shape[axis])](const Array& a) { return a.index(axis, i); };
    case 1: {
      const std::int64_t steps[] = {1, 1, 1, 2, 8, -1, -3};
      const Slice range{below(2) == 0 ? 8 * below(3) : below(40),
                        below(2) == 0 ? 8 * below(6) : below(40), steps[below(7)]};
      return [=](const Array& a) { return a.slice(axis, range); };
    }
    case 2:
      return [=, other = below(shape.size())](const Array& a) { return a.transpose(axis, other); };
    case 3:
      if (shape[axis] == 1) changed[axis] = 3;
      if (shape.size() < 6) changed.insert(0, 2);
      return [=](const Array& a) { return a.broadcast_to(changed); };
    default:
      if (axis > 0) {
        changed[axis - 1] *= shape[axis];
        changed.erase(axis);
      } else if (shape[0] % 2 == 0 && shape.size() < 6) {
        changed[0] = 2;
        changed.insert(0, shape[0] / 2);
      }
      return [=](const Array& a) { return a.reshape(changed); };
  }
}

TEST(Views, RandomChainsAgreeWithThoseOfRowMajorCopies) {
  std::mt19937 random(1);
  for (int chain = 0; chain < 1500; ++chain) {
    const char* const layouts[] = {"nChw8c", "nChw16c", "nhwc", "Nchw4n"};
    const std::int64_t channels[] = {1, 5, 16, 32, 35};
    Array view = iota({2, channels[random() % 5], 1 + static_cast<std::int64_t>(random() % 2), 3},
                      layouts[random() % 4]);
    for (int step = 0; step < 4 && view.rank() > 0 && view.size() > 0; ++step) {
      const auto take = random_view(view.shape(), random);
      const Array expected = take(view.to_layout("row_major"));
      const std::string from = to_string(view.descriptor());
      view = take(view);
      ASSERT_EQ(view.shape(), expected.shape());
      ASSERT_TRUE(holds(view, expected.to_vector()))
          << from << " to " << to_string(view.descriptor());
    }
  }
}

}  // namespace
}  // namespace opweave::testing
