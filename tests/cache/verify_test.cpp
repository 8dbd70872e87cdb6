#include "fakes.hpp"
#include "support/cases.hpp"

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
