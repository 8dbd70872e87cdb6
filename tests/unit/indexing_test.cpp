#include "opweave/ops/indexing.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

Array last_and_first() { return Array::from_values<std::int64_t>({2}, {-1, 0}); }

TEST(Indexing, ReadsWhatTheIndicesPick) {
  const Array indices = last_and_first();
  EXPECT_TRUE(holds(embedding(iota({3, 2}), indices), {4, 5, 0, 1}));
  EXPECT_TRUE(holds(gather(iota({3}), indices), {2, 0}));
  EXPECT_TRUE(holds(index_select(iota({2, 3}), indices, {.axis = 1}), {2, 0, 5, 3}));
  EXPECT_TRUE(holds(index(iota({2, 3}), std::vector{indices, indices}), {5, 0}));
}

TEST(Indexing, TheBackwardOfAReadAddsIntoZeros) {
  const Array indices = last_and_first();
  EXPECT_TRUE(
      holds(embedding_backward(full({2, 1}, 7), indices, {3, 1}, {.padding_index = 0}), {0, 0, 7}));
  EXPECT_TRUE(holds(gather_backward(iota({2}), indices, {3}), {1, 0, 0}));
  EXPECT_TRUE(holds(index_select_backward(iota({2}), indices, {3}), {1, 0, 0}));
}

TEST(Indexing, WritesWhereTheIndicesPoint) {
  const Array indices = last_and_first();
  const Array x = full({3}, 7);
  const Array source = iota({2});
  EXPECT_TRUE(holds(scatter(x, indices, source), {1, 7, 0}));
  EXPECT_TRUE(holds(index_copy(x, indices, source), {1, 7, 0}));
  EXPECT_TRUE(holds(index_add(x, indices, source), {8, 7, 7}));
  EXPECT_TRUE(
      holds(index_put(x, source, {&indices, 1}, {.reduction = ScatterReduction::add}), {8, 7, 7}));
}

TEST(Indexing, TheBackwardOfAWriteHasAGradientForEachSide) {
  const Array indices = last_and_first();
  const Array grad = iota({3});
  EXPECT_TRUE(holds(scatter_backward(grad, indices).source, {2, 0}));
  EXPECT_TRUE(holds(index_copy_backward(grad, indices, {}, {.source = skip()}).x, {0, 1, 0}));
  EXPECT_TRUE(holds(index_add_backward(grad, indices).x, {0, 1, 2}));
}

}  // namespace
}  // namespace opweave::testing
