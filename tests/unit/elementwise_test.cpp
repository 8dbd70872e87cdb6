#include "opweave/ops/elementwise.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

class Elementwise : public ::testing::Test {
 protected:
  Array a_ = Array::from_values({3}, {-3.0F, 2.0F, 5.0F});
  Array b_ = full({1}, 2);
  Array grad_ = full({3}, 4);
};

void expect_gradients(const BinaryGradients<Array>& gradients, const Floats& a, float b) {
  EXPECT_TRUE(holds(gradients.a, a));
  EXPECT_TRUE(holds(gradients.b, {b}));
}

TEST_F(Elementwise, Arithmetic) {
  EXPECT_TRUE(holds(add(a_, b_), {-1, 4, 7}));
  EXPECT_TRUE(holds(sub(a_, b_), {-5, 0, 3}));
  EXPECT_TRUE(holds(mul(a_, b_), {-6, 4, 10}));
  EXPECT_TRUE(holds(div(a_, b_), {-1.5F, 1, 2.5F}));
  EXPECT_TRUE(holds(fmod(a_, b_), {-1, 0, 1}));
  EXPECT_TRUE(holds(remainder(a_, b_), {1, 0, 1}));
  EXPECT_TRUE(holds(pow(a_, b_), {9, 4, 25}));
  EXPECT_TRUE(holds(minimum(a_, b_), {-3, 2, 2}));
  EXPECT_TRUE(holds(maximum(a_, b_), {2, 2, 5}));
  EXPECT_TRUE(holds(prelu(a_, b_), {-6, 2, 5}));
  EXPECT_TRUE(holds(add_n(std::vector{a_, b_, a_}), {-4, 6, 12}));
}

TEST_F(Elementwise, ComparisonsAndLogic) {
  const Array low = less_equal(a_, b_);
  const Array high = greater_equal(a_, b_);
  EXPECT_TRUE(holds(equal(a_, b_), {0, 1, 0}));
  EXPECT_TRUE(holds(not_equal(a_, b_), {1, 0, 1}));
  EXPECT_TRUE(holds(less(a_, b_), {1, 0, 0}));
  EXPECT_TRUE(holds(greater(a_, b_), {0, 0, 1}));
  EXPECT_TRUE(holds(logical_and(low, high), {0, 1, 0}));
  EXPECT_TRUE(holds(logical_or(low, high), {1, 1, 1}));
  EXPECT_TRUE(holds(logical_xor(low, high), {1, 0, 1}));
  EXPECT_TRUE(holds(where(low, a_, grad_), {-3, 2, 4}));
}

TEST_F(Elementwise, Bits) {
  const Array a = cast(a_, {DType::i32});
  const Array b = cast(b_, {DType::i32});
  EXPECT_TRUE(holds(bitwise_and(a, b), {0, 2, 0}));
  EXPECT_TRUE(holds(bitwise_or(a, b), {-1, 2, 7}));
  EXPECT_TRUE(holds(bitwise_xor(a, b), {-1, 0, 7}));
}

TEST_F(Elementwise, GradientsAreSummedOverBroadcastAxes) {
  expect_gradients(add_backward(grad_, a_.shape(), b_.shape()), {4, 4, 4}, 12);
  expect_gradients(sub_backward(grad_, a_.shape(), b_.shape()), {4, 4, 4}, -12);
  expect_gradients(where_backward(grad_, less(a_, b_), a_.shape(), b_.shape()), {4, 0, 0}, 8);
  expect_gradients(mul_backward(grad_, a_, b_), {8, 8, 8}, 16);
  expect_gradients(div_backward(grad_, a_, b_), {2, 2, 2}, -4);
  expect_gradients(fmod_backward(grad_, a_, b_), {4, 4, 4}, -8);
  expect_gradients(remainder_backward(grad_, a_, b_), {4, 4, 4}, -4);
  expect_gradients(pow_backward(grad_, a_, b_), {-24, 16, 40}, kNaN);
  expect_gradients(minimum_backward(grad_, a_, b_), {4, 2, 0}, 6);
  expect_gradients(maximum_backward(grad_, a_, b_), {0, 2, 4}, 6);
  expect_gradients(prelu_backward(grad_, a_, b_), {8, 4, 4}, -12);
}

}  // namespace
}  // namespace opweave::testing
