#include "opweave/ops/unary.hpp"

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

Array one(float value) { return full({1}, value); }
auto near(float value) { return ::testing::ElementsAre(::testing::FloatNear(value, 1e-4F)); }

struct Differentiable {
  Array (*forward)(const Array&, const Output&);
  Array (*backward)(const Array&, const Array&, const Output&);
  bool reads_result;
  float value;
  float slope;
};

TEST(Unary, FunctionsAndTheirSlopesAtOneHalf) {
  const Differentiable rows[] = {
      {relu, relu_backward, true, 0.5F, 1},
      {sigmoid, sigmoid_backward, true, 0.62246F, 0.23500F},
      {silu, silu_backward, false, 0.31123F, 0.73996F},
      {hardsigmoid, hardsigmoid_backward, false, 0.58333F, 0.16667F},
      {hardswish, hardswish_backward, false, 0.29167F, 0.66667F},
      {mish, mish_backward, false, 0.37525F, 0.88642F},
      {exp, exp_backward, true, 1.64872F, 1.64872F},
      {expm1, expm1_backward, true, 0.64872F, 1.64872F},
      {log, log_backward, false, -0.69315F, 2},
      {log1p, log1p_backward, false, 0.40547F, 0.66667F},
      {sqrt, sqrt_backward, true, 0.70711F, 0.70711F},
      {erf, erf_backward, false, 0.52050F, 0.87878F},
      {sin, sin_backward, false, 0.47943F, 0.87758F},
      {cos, cos_backward, false, 0.87758F, -0.47943F},
      {tanh, tanh_backward, true, 0.46212F, 0.78645F},
      {exp2, exp2_backward, true, 1.41421F, 0.98026F},
      {log2, log2_backward, false, -1, 2.88539F},
      {log10, log10_backward, false, -0.30103F, 0.86859F},
      {tan, tan_backward, true, 0.54630F, 1.29845F},
      {sinh, sinh_backward, false, 0.52110F, 1.12763F},
      {cosh, cosh_backward, false, 1.12763F, 0.52110F},
      {asinh, asinh_backward, false, 0.48121F, 0.89443F},
      {atanh, atanh_backward, false, 0.54931F, 1.33333F},
      {rsqrt, rsqrt_backward, true, 1.41421F, -1.41421F},
      {reciprocal, reciprocal_backward, true, 2, -4},
      {abs, abs_backward, false, 0.5F, 1},
  };
  const Array x = one(0.5F);
  for (const Differentiable& row : rows) {
    const Array y = row.forward(x, {});
    EXPECT_THAT(y.to_vector(), near(row.value));
    EXPECT_THAT(row.backward(one(-1), row.reads_result ? y : x, {}).to_vector(), near(-row.slope));
  }
  EXPECT_THAT(acosh(one(2)).to_vector(), near(1.31696F));
  EXPECT_THAT(acosh_backward(one(-1), one(2)).to_vector(), near(-0.57735F));
}

TEST(Unary, OptionsReachTheKernels) {
  const Array x = one(-1);
  const Array grad = one(2);
  EXPECT_TRUE(holds(clamp(x, {.min = 0}), {0}));
  EXPECT_TRUE(holds(clamp_backward(grad, x, {.max = 0}), {2}));
  EXPECT_TRUE(holds(leaky_relu(x, {.slope = 3}), {-3}));
  EXPECT_TRUE(holds(leaky_relu_backward(grad, x, {.slope = 3}), {6}));
  EXPECT_THAT(elu(x, {.alpha = 2}).to_vector(), near(-1.26424F));
  EXPECT_THAT(elu_backward(grad, x, {.alpha = 2}).to_vector(), near(1.47152F));
  EXPECT_THAT(gelu(x, {GeluApproximation::tanh}).to_vector(), near(-0.15881F));
  EXPECT_THAT(gelu_backward(grad, x).to_vector(), near(-0.16663F));
  EXPECT_THAT(softplus(x, {.beta = 2}).to_vector(), near(0.06346F));
  EXPECT_THAT(softplus_backward(grad, x, {.beta = 2}).to_vector(), near(0.23841F));
}

TEST(Unary, StepsAndPredicates) {
  const Array x = Array::from_values({4}, {-1.5F, 0.0F, kInfinity, kNaN});
  EXPECT_TRUE(holds(neg(x), {1.5F, 0, -kInfinity, kNaN}));
  EXPECT_TRUE(holds(neg_backward(one(2)), {-2}));
  EXPECT_TRUE(holds(sign(x), {-1, 0, 1, 0}));
  EXPECT_TRUE(holds(is_nan(x), {0, 0, 0, 1}));
  EXPECT_TRUE(holds(is_inf(x), {0, 0, 1, 0}));
  EXPECT_TRUE(holds(logical_not(x), {0, 1, 0, 0}));
  const Array ties = Array::from_values({3}, {-1.5F, 1.5F, 2.5F});
  EXPECT_TRUE(holds(floor(ties), {-2, 1, 2}));
  EXPECT_TRUE(holds(ceil(ties), {-1, 2, 3}));
  EXPECT_TRUE(holds(round(ties), {-2, 2, 2}));
  EXPECT_TRUE(holds(trunc(ties), {-1, 1, 2}));
  EXPECT_TRUE(holds(bitwise_not(one(5).astype(DType::i32)), {-6}));
}

}  // namespace
}  // namespace opweave::testing
