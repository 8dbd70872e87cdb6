#include "opweave/ops/recurrent.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

constexpr RnnOptions kRelu{.activation = RecurrentActivation::relu};

TEST(Recurrent, APlainNetworkWithUnitWeightsSumsEachSequenceUpToItsLength) {
  const RecurrentParameters<Array> ones{full({1, 1, 1, 1}, 1), full({1, 1, 1, 1, 1}, 1)};
  const Array x = iota({3, 2, 1});
  const RecurrentState<Array> initial{full({1, 2, 1}, 10)};
  const Array lengths = Array::from_values<std::int32_t>({2}, {3, 1});
  const auto [result, last, trace] = rnn_saving(x, ones, initial, lengths, kRelu);
  EXPECT_TRUE(holds(result, {10, 11, 12, 0, 16, 0}));
  EXPECT_TRUE(holds(last.hidden, {16, 11}));
  EXPECT_TRUE(holds(rnn(x, ones, initial, lengths, kRelu).result, result.to_vector()));

  const auto gradients = rnn_backward({full({3, 2, 1}, 1), {full({1, 2, 1}, 100)}}, trace, x, ones,
                                      initial, lengths, kRelu);
  EXPECT_TRUE(holds(gradients.x, {103, 101, 102, 0, 101, 0}));
  EXPECT_TRUE(holds(gradients.initial.hidden, {103, 101}));
  EXPECT_FALSE(gradients.parameters.bias);
}

TEST(Recurrent, EachOperandOfAnLstmGetsItsOwnGradient) {
  // With ReLU everywhere and positive operands, all is a polynomial: the gates are 13, 16, 10 and
  // 10, and the next cell state is 16 * 3 + 13 * 10.
  constexpr auto kLinear = RecurrentActivation::relu;
  const LstmOptions options{false, {}, kLinear, kLinear, kLinear};
  const RecurrentParameters<Array> p{
      .weights = full({1, 4, 1, 1}, 1),
      .recurrent_weights = full({1, 1, 4, 1, 1}, 2),
      .bias = full({1, 1, 4, 1}, 1),
      .recurrent_bias = full({1, 1, 4, 1}, 1),
      .peepholes = Array::from_values({1, 1, 3, 1}, Floats{1, 2, 0})};
  const Array x = full({1, 1, 1}, 4);
  const RecurrentState<Array> initial{full({1, 1, 1}, 2), full({1, 1, 1}, 3)};
  const auto [result, last, trace] = lstm_saving(x, p, initial, {}, options);
  EXPECT_TRUE(holds(last.cell, {178}));
  EXPECT_TRUE(holds(result, {1780}));

  const auto g = lstm_backward({full({1, 1, 1}, 0), {{}, full({1, 1, 1}, 1)}}, trace, x, p, initial,
                               {}, options);
  EXPECT_TRUE(holds(g.parameters.bias, {10, 3, 13, 0}));
  EXPECT_TRUE(holds(g.parameters.recurrent_bias, {10, 3, 13, 0}));
  EXPECT_TRUE(holds(g.parameters.weights, {40, 12, 52, 0}));
  EXPECT_TRUE(holds(g.parameters.recurrent_weights, {20, 6, 26, 0}));
  EXPECT_TRUE(holds(g.parameters.peepholes, {30, 9, 0}));
  EXPECT_TRUE(holds(g.x, {26}));
  EXPECT_TRUE(holds(g.initial.hidden, {52}));
  EXPECT_TRUE(holds(g.initial.cell, {32}));
}

TEST(Recurrent, OnlyAnLstmTakesACellState) {
  const RecurrentParameters<Array> zeros{full({1, 3, 1, 1}, 0), full({1, 1, 3, 1, 1}, 0)};
  const Array x = full({2, 1, 1}, 1);
  const Array state = full({1, 1, 1}, 8);
  EXPECT_TRUE(holds(gru(x, zeros, {state}).result, {4, 2}));
  EXPECT_TRUE(fails([&] { gru(x, zeros, {state, state}); }, ErrorCode::invalid_argument,
                    {"gru: got cell", "only lstm"}));
}

}  // namespace
}  // namespace opweave::testing
