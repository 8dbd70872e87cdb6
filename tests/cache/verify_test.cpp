#include "fakes.hpp"
#include "plan/check.hpp"
#include "plan/tuning/trial.hpp"
#include "support/cells.hpp"

namespace opweave::testing {
namespace {

using Verify = FakeOperator;

TEST_F(Verify, ReportsTheOperatorTheKernelAndTheProblem) {
  const FreshContext context({.verify = true});
  for (const float error : {0.001F, kNaN}) {
    a.error = error;
    EXPECT_TRUE(fails([&] { twice(x); }, ErrorCode::mismatch,
                      {"twice: fake.a differs", "element 0", "x: f32[3]"}));
  }
}

TEST_F(Verify, ReportsANaNThatWasLost) {
  reference.error = kNaN;
  const FreshContext context({.verify = true});
  EXPECT_TRUE(fails([&] { twice(x); }, ErrorCode::mismatch, {"expected nan"}));
}

TEST_F(Verify, JudgesSmallResultsByTheirOwnSize) {
  const FreshContext context({.verify = true});
  a.error = 1e-10F;
  const Array small = Array::from_values({3}, Floats{1e-6F, 2e-6F, 3e-6F});
  EXPECT_TRUE(fails([&] { twice(small); }, ErrorCode::mismatch));
}

TEST_F(Verify, OneHugeResultDoesNotExcuseTheOthers) {
  const FreshContext context({.verify = true});
  a.error = 0.001F;
  EXPECT_TRUE(fails([&] { twice(Array::from_values({3}, Floats{1e9F, 1, 1})); },
                    ErrorCode::mismatch, {"element 1"}));
}

/// Whether the tolerance lets a convolution with sums of 3 x 3 x 512 terms be off by this share of
/// its largest result.
bool allows_error(double share, Precision precision) {
  Case conv;
  conv.op = &find_operator("conv");
  conv.inputs = {{Shape{1, 512, 6, 6}}, {Shape{8, 512, 3, 3}}, {}};
  const Instance instance = conv.instance(DType::f32);
  Problem problem = problem_of(instance.call(std::vector<Output>(1)), instance.inputs,
                               {.threads = 1, .precision = precision});
  check_problem(problem);
  const std::vector<const void*> data = {instance.inputs[0].data(), instance.inputs[1].data(),
                                         nullptr};
  Plan plan(problem);
  plan.precision = precision;
  std::vector<double> values = instance.results()[0].to_vector<double>();
  values[0] += share * std::ranges::max(values);
  return !expectation_of(problem, {data, instance.options, Storage::allocate})
              .value()
              .mismatch(problem, plan, 0, values);
}

TEST(Tolerance, FollowsThePrecisionOfALongSum) {
  EXPECT_TRUE(allows_error(3e-6, Precision::f32));
  EXPECT_FALSE(allows_error(3e-5, Precision::f32));
  EXPECT_TRUE(allows_error(3e-4, Precision::tf32));
  EXPECT_FALSE(allows_error(3e-3, Precision::tf32));
  EXPECT_TRUE(allows_error(3e-3, Precision::bf16));
  EXPECT_FALSE(allows_error(2e-2, Precision::bf16));
}

TEST_F(Verify, ReadsTheInputsAndTheDestinationBeforeTheyChange) {
  const Array y = iota({3});
  const FreshContext context({.verify = true});
  EXPECT_TRUE(holds(twice(y, add_to(y)), {0, 3, 6}));
  EXPECT_EQ(reference.runs, 1);
  EXPECT_EQ(stats().reference_fallbacks, 0);
}

TEST(RealVerify, HasNoComplaintAboutAnyCase) {
  for (const Case& c : all_cases()) {
    if (c.benchmark) continue;
    const Instance instance = c.instance(c.dtypes.back());
    const FreshContext context({.verify = true});
    std::vector<Array> results = instance.results();
    std::vector<Output> outputs(results.size());
    std::ranges::transform(results, outputs.begin(), add_to);
    EXPECT_NO_THROW(invoke(instance.call(outputs), results)) << c.op->name << '/' << c.name;
  }
}

}  // namespace
}  // namespace opweave::testing
