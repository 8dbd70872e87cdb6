#include "opweave/ops/resize.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Resize, InterpolatesAndSendsTheGradientBack) {
  const Array x = iota({1, 1, 2});
  const ResizeOptions linear = {.scale = 2, .mode = ResizeOptions::Mode::linear};
  EXPECT_TRUE(holds(resize(x, {.size = 4}), {0, 0, 1, 1}));
  EXPECT_TRUE(holds(resize(x, linear), {0, 0.25, 0.75, 1}));
  EXPECT_TRUE(holds(resize_backward(iota({1, 1, 4}), x.shape(), linear), {1.25, 4.75}));
}

}  // namespace
}  // namespace opweave::testing
