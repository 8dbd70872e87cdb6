#include "opweave/ops/pool.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

Array line(const Floats& values) { return Array::from_values({1, 1, std::ssize(values)}, values); }

TEST(Pool, MaxPoolsSendTheGradientToTheirIndices) {
  const Array x = line({1, 4, 3, 2});
  EXPECT_TRUE(holds(max_pool(x), {4, 3}));
  EXPECT_TRUE(holds(adaptive_max_pool(x, {.size = 3}), {4, 4, 3}));
  EXPECT_TRUE(holds(global_max_pool(x), {4}));

  const auto [y, indices] = max_pool_saving(x);
  EXPECT_TRUE(holds(max_pool_backward(y, indices, x.shape()), {0, 4, 3, 0}));
  const Maxima<Array> adaptive = adaptive_max_pool_saving(x, {.size = 3});
  EXPECT_TRUE(holds(adaptive_max_pool_backward(adaptive.values, adaptive.indices, x.shape()),
                    {0, 8, 3, 0}));
  const Maxima<Array> global = global_max_pool_saving(x);
  EXPECT_TRUE(
      holds(global_max_pool_backward(global.values, global.indices, x.shape()), {0, 4, 0, 0}));
}

TEST(Pool, AveragePoolsShareTheGradientOut) {
  const Array x = line({2, 4, 6, 8});
  EXPECT_TRUE(holds(avg_pool(x), {3, 7}));
  EXPECT_TRUE(holds(adaptive_avg_pool(x, {.size = 3}), {3, 5, 7}));
  EXPECT_TRUE(holds(global_avg_pool(x), {5}));

  EXPECT_TRUE(holds(avg_pool_backward(line({2, 4, 8}), x.shape(), {.stride = 1}), {1, 3, 6, 4}));
  EXPECT_TRUE(holds(adaptive_avg_pool_backward(line({2, 4, 6}), x.shape()), {1, 3, 5, 3}));
  EXPECT_TRUE(holds(global_avg_pool_backward(line({8}), x.shape()), {2, 2, 2, 2}));
}

}  // namespace
}  // namespace opweave::testing
