#include "opweave/ops/attention.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Attention, TakesTheMeanOfTheValuesThatEachQuerySees) {
  const Array query = full({1, 2, 1}, 0);
  const Array key = full({1, 2, 1}, 1);
  EXPECT_TRUE(holds(attention(query, key, iota({1, 2, 2}), {}, {.causal = true}), {0, 1, 1, 2}));
}

TEST(Attention, EndsTheWindowAtEachSequencesLength) {
  const Array lengths = Array::from_values({2}, std::vector<std::int32_t>{4, 2});
  const AttentionOptions options{.alignment = CausalAlignment::bottom_right, .left_window_size = 1};
  const Array result = attention(full({2, 1, 1, 1}, 0), full({2, 1, 5, 1}, 1), iota({2, 1, 5, 1}),
                                 {}, options, {}, lengths);
  EXPECT_TRUE(holds(result, {2.5, 5.5}));
}

TEST(Attention, GivesEachGradientItsOwnPlace) {
  // Two keys with equal scores get half of the weight each.
  const Array query = Array::from_values({1, 1, 2}, Floats{3, 0});
  const Array key = Array::from_values({1, 2, 2}, Floats{0, 1, 0, 2});
  const Array value = Array::from_values({1, 2, 1}, Floats{0, 4});
  const Array mask = full({2}, 0);
  const AttentionOptions options{.scale = 1};
  const auto [result, log_sum_exp] = attention_saving(query, key, value, mask, options);
  EXPECT_TRUE(holds(result, {2}));

  const auto gradients =
      attention_backward(full({1, 1, 1}, 1), query, key, value, result, log_sum_exp, mask, options);
  const auto near = [](const Floats& expected) {
    return ::testing::Pointwise(::testing::FloatNear(1e-5F), expected);
  };
  EXPECT_THAT(gradients.query.to_vector<float>(), near({0, 1}));
  EXPECT_THAT(gradients.key.to_vector<float>(), near({-3, 0, 3, 0}));
  EXPECT_THAT(gradients.value.to_vector<float>(), near({0.5, 0.5}));
  EXPECT_THAT(gradients.mask.to_vector<float>(), near({-1, 1}));
}

TEST(RotaryEmbedding, TurnsPairsByAQuarterAndBack) {
  const Array cos = full({2}, 0);
  const Array sin = full({2}, 1);
  EXPECT_TRUE(holds(rotary_embedding(iota({5}), cos, sin), {-2, -3, 0, 1, 4}));
  EXPECT_TRUE(holds(rotary_embedding_backward(iota({5}), cos, sin, {.interleaved = true}),
                    {1, 0, 3, -2, 4}));
}

}  // namespace
}  // namespace opweave::testing
