// The output planner on calls whose right action is plain. The conformance matrix has the rest.

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

/// The action of a call with one output, by the counters, which `explain` must foretell.
Action action_of(const std::function<void()>& call, const Policy& policy = {}) {
  const FreshContext context(policy);
  const Action foretold = explain(call).outputs.at(0).action;
  call();
  const Stats s = stats();
  EXPECT_EQ(s.direct + s.in_place + s.copy_back + s.add_back, 1);
  const Action counted = s.direct == 1      ? Action::direct
                         : s.in_place == 1  ? Action::in_place
                         : s.copy_back == 1 ? Action::copy_back
                                            : Action::add_back;
  EXPECT_EQ(foretold, counted);
  return counted;
}

TEST(Outputs, ElementwiseWorkOverItsInputIsInPlace) {
  const Array x = Array::from_values({3}, {-1.0F, 2.0F, 3.0F});
  EXPECT_EQ(action_of([&] { relu(x, into(x)); }), Action::in_place);
  EXPECT_EQ(action_of([&] { add(x, x, into(x)); }), Action::in_place);
  EXPECT_TRUE(holds(x, {0, 4, 6}));
}

TEST(Outputs, TwoImportsOfOneBufferOverlap) {
  Floats buffer = {1, 2, 3, 4};
  const Descriptor three(DType::f32, {3});
  const Array early = Array::borrow(buffer.data(), three);
  const Array late = Array::borrow(buffer.data() + 1, three);
  EXPECT_EQ(action_of([&] { copy(early, {}, into(late)); }), Action::copy_back);
  EXPECT_EQ(buffer, Floats({1, 1, 2, 3}));
}

TEST(Outputs, AMatrixTimesItselfIntoItself) {
  const Array a = Array::from_values({2, 2}, counting(4, 1));
  EXPECT_EQ(action_of([&] { matmul(a, a, into(a)); }), Action::copy_back);
  EXPECT_TRUE(holds(a, {7, 10, 15, 22}));
}

TEST(Outputs, ProductsAccumulateWithoutATemporary) {
  const Array x = full({1, 8, 2, 2}, 1, "nhwc");
  const Array weights = full({8, 8, 1, 1}, 0.125);
  const Array ones = full({2, 2}, 1);
  for (const char* family : {"highway", "onednn"}) {
    const Policy policy{.only = {family}};
    const Array image = iota({1, 8, 2, 2}, "nhwc");
    EXPECT_EQ(action_of([&] { conv(x, weights, {}, {}, add_to(image)); }, policy), Action::direct);
    EXPECT_TRUE(holds(image, counting(32, 1)));

    const Array sum = iota({2, 2});
    EXPECT_EQ(action_of([&] { matmul(ones, ones, add_to(sum)); }, policy), Action::direct);
    EXPECT_TRUE(holds(sum, {2, 3, 4, 5}));
  }
}

TEST(Outputs, ABlockedConvolutionIsAddedIntoAPlainArray) {
  const Array x = full({1, 8, 2, 2}, 1, "nChw8c");
  const Array weights = full({8, 8, 1, 1}, 0.125);
  const Array plain = iota({1, 8, 2, 2});
  EXPECT_EQ(action_of([&] { conv(x, weights, {}, {}, add_to(plain)); }, {.only = {"onednn"}}),
            Action::add_back);
  EXPECT_TRUE(holds(plain, counting(32, 1)));
}

TEST(Outputs, AccumulatingIntoAnInputAddsBack) {
  const Array x = iota({3});
  EXPECT_EQ(action_of([&] { mul(x, x, add_to(x)); }), Action::add_back);
  EXPECT_TRUE(holds(x, {0, 2, 6}));
}

TEST(Outputs, ChannelSlicesOfOneBufferDoNotOverlap) {
  const Array buffer = iota({1, 4, 1, 2}, "nhwc");
  EXPECT_EQ(action_of([&] { relu(buffer.slice(1, {0, 2}), into(buffer.slice(1, {2}))); }),
            Action::direct);
  EXPECT_TRUE(holds(buffer, {0, 1, 2, 3, 0, 1, 2, 3}));
}

TEST(Outputs, ATemporaryDoesNotHaveTheGapsOfItsDestination) {
  const Array column = iota({100, 1000}).index(1, 0);
  const auto shift = [&] { copy(column.slice(0, {1}), {}, into(column.slice(0, {0, -1}))); };
  EXPECT_LT(explain(shift).scratch, 1000);
  EXPECT_EQ(explain(shift).outputs[0].reason, "it overlaps x");
  EXPECT_EQ(action_of(shift), Action::copy_back);
  EXPECT_TRUE(holds(column.slice(0, {-3}), {98000, 99000, 99000}));
}

TEST(Outputs, ANewResultsLayoutDoesNotDependOnEarlierCalls) {
  const auto layout_from = [](const char* layout) {
    const Array x = iota({2, 1, 4, 4}, layout);
    plan_cache::clear();
    return concat(std::array{x, x}, {1}).layout();
  };
  EXPECT_EQ(layout_from("nchw"), layout_from("nhwc")) << "the two have one key";
}

TEST(Outputs, WritingNeverReadsTheDestination) {
  EXPECT_TRUE(holds(matmul(full({1, 1}, 2), full({1, 1}, 3), into(full({1, 1}, kNaN))), {6}));
}

TEST(Outputs, NewResultsAreStridedUnlessOpaqueOnesAreAllowed) {
  const Array blocked = iota({1, 20, 2, 2}, "nChw8c");
  EXPECT_EQ(relu(blocked).layout(), "nhwc");
  const FreshContext context({.allow_opaque = true});
  EXPECT_EQ(relu(blocked).layout(), "nChw8c");
}

TEST(Outputs, DestinationsMustNotOverlapEachOther) {
  const Array x = full({1, 1, 1, 1}, 2);
  const Array shared = full({1, 1, 1, 1}, 7);
  EXPECT_TRUE(fails([&] { conv_backward(x, x, x, {}, {into(shared), into(shared)}); },
                    ErrorCode::overlap, {"conv_backward", "grad_weights overlaps grad_x"}));
  EXPECT_TRUE(holds(shared, {7}));
}

TEST(Outputs, EachSubsetOfGradientsCanBeAskedFor) {
  const Array grad = full({1, 1, 1, 1}, 2);
  const Array x = full({1, 1, 1, 1}, 3);
  const Array weights = full({1, 1, 1, 1}, 5);
  for (int trial = 0; trial < 16; ++trial) {
    const int wanted = trial % 8;
    const auto output = [&](int bit) { return (wanted & bit) != 0 ? Output() : skip(); };
    const FreshContext context({.only = {trial < 8 ? "highway" : "onednn"}});
    const auto [dx, dw, db] =
        conv_backward(grad, x, weights, {}, {output(1), output(2), output(4)});
    EXPECT_EQ(stats().kernel_runs, wanted == 0 ? 0 : 1);
    EXPECT_TRUE((wanted & 1) != 0 ? holds(dx, {10}) : ::testing::AssertionResult(!dx));
    EXPECT_TRUE((wanted & 2) != 0 ? holds(dw, {6}) : ::testing::AssertionResult(!dw));
    EXPECT_TRUE((wanted & 4) != 0 ? holds(db, {2}) : ::testing::AssertionResult(!db));
  }
}

}  // namespace
}  // namespace opweave::testing
