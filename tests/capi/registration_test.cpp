// Operators and kernels from outside the library. The registries last as long as the process, so
// each test works on operators of its own.

#include <algorithm>

#include "handles.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/elementwise.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;
using Edit = std::function<void(Plan&)>;

constexpr std::int64_t kLength = 3;

/// An operator with a new name, from kLength floats to as many.
OpDef definition() {
  static int made = 0;
  return {.name = text("test_operator_", ++made),
          .summary = "For one test.",
          .inputs = {{"x"}},
          .outputs = {{"out"}},
          .options = no_options(),
          .infer = [](const Problem&) { return Specs{Spec{DType::f32, {kLength}}}; }};
}

std::string new_operator() { return register_operator(definition()).name; }

/// A kernel that fills its output with `value`, unless `edit` changes its plan.
Kernel filling(const std::string& op, const std::string& name, float value, const Edit& edit = {}) {
  return {name, op, [=](const Problem& problem, const std::string&) {
            Plan plan(problem);
            plan.run = [=](const Arguments& a) { std::fill_n(a.output<float>(), kLength, value); };
            if (edit) edit(plan);
            return plan;
          }};
}

std::string operator_that_runs(const std::function<void(const Arguments&)>& run) {
  std::string op = new_operator();
  register_kernel(filling(op, "test.only", 0, [=](Plan& plan) { plan.run = run; }));
  return op;
}

Array run(const std::string& op, const Array& x = iota({kLength}), const Output& out = {}) {
  Array result;
  invoke({find_operator(op), {&x, 1}, NoOptions{}, {&out, 1}}, {&result, 1});
  return result;
}

TEST(Registration, AnOperatorsNameMustBeNew) {
  OpDef twin = definition();
  twin.name = "relu";
  EXPECT_TRUE(fails([&] { register_operator(twin); }, ErrorCode::invalid_argument,
                    {"'relu' already exists"}));
  EXPECT_TRUE(holds(relu(full({1}, -1)), {0}));
}

TEST(Registration, ABadDefinitionIsRefusedWithWhatItNeeds) {
  struct WithString {
    std::string label;
  };
  const auto refused = [](const std::string& need, const std::function<void(OpDef&)>& spoil) {
    OpDef op = definition();
    spoil(op);
    const std::size_t before = operators().size();
    EXPECT_TRUE(fails([&] { register_operator(op); }, ErrorCode::invalid_argument, {need}));
    EXPECT_EQ(operators().size(), before);
  };
  refused("a name", [](OpDef& op) { op.name.clear(); });
  refused("an output", [](OpDef& op) { op.outputs.clear(); });
  refused("an infer function", [](OpDef& op) { op.infer = nullptr; });
  refused("no_options()", [](OpDef& op) { op.options = {}; });
  refused("trivially copyable",
          [](OpDef& op) { op.options = schema_of(field("label", &WithString::label)); });
  refused("to come last", [](OpDef& op) { op.inputs = {{"xs", Arity::many}, {"y"}}; });
  refused("an existing input", [](OpDef& op) { op.outputs[0].updates = 1; });
}

TEST(Registration, ABadKernelIsRefused) {
  const std::string op = new_operator();
  register_kernel(filling(op, "test.first", 1));
  const auto refused = [](const Kernel& kernel, const std::string& fragment) {
    return fails([&] { register_kernel(kernel); }, ErrorCode::invalid_argument, {fragment});
  };
  EXPECT_TRUE(refused(filling(op, "test.first", 2), "already has a kernel 'test.first'"));
  EXPECT_TRUE(refused(filling(op, "", 2), "needs a name"));
  EXPECT_TRUE(refused({"test.idle", op, nullptr}, "a plan function"));
  EXPECT_TRUE(refused(filling("test_nothing", "test.stray", 2), "no operator"));
  EXPECT_EQ(kernels_of(op).size(), 1U);
  EXPECT_TRUE(holds(run(op), {1, 1, 1}));
}

TEST(Registration, TheNewestKernelRunsEvenForAWarmCall) {
  const std::string op = new_operator();
  EXPECT_THROW(run(op), Error);
  register_kernel(filling(op, "test.older", 1));
  EXPECT_TRUE(holds(run(op), {1, 1, 1}));
  register_kernel(filling(op, "test.newer", 2));
  EXPECT_TRUE(holds(run(op), {2, 2, 2}));
  const FreshContext context({.deny = {"test.newer"}});
  EXPECT_TRUE(holds(run(op), {1, 1, 1}));
}

TEST(Registration, APlanThatDoesNotFitItsProblemNeverRuns) {
  const Descriptor too_long(DType::f32, {kLength + 1});
  const std::vector<Edit> mistakes = {
      [](Plan& plan) { plan.run = nullptr; },
      [](Plan& plan) { plan.workspace = -1; },
      [](Plan& plan) { plan.inputs.clear(); },
      [](Plan& plan) { plan.inputs[0] = {}; },
      [=](Plan& plan) { plan.inputs[0] = too_long; },
      [](Plan& plan) { plan.outputs.emplace_back(); },
      [](Plan& plan) { plan.outputs[0].descriptor = {}; },
      [=](Plan& plan) { plan.outputs[0].descriptor = too_long; },
      [](Plan& plan) { plan.outputs[0].accumulates = true; },
  };
  const Array x = iota({kLength});
  for (const Edit& mistake : mistakes) {
    const std::string op = new_operator();
    register_kernel(filling(op, "test.sound", 1));
    register_kernel(filling(op, "test.unsound", 2, mistake));
    EXPECT_TRUE(holds(run(op, x), {1, 1, 1}));
    EXPECT_THAT(to_string(explain([&] { run(op, x); })),
                HasSubstr("not test.unsound: its plan does not fit"));
    const FreshContext context({.deny = {"test.sound"}});
    EXPECT_TRUE(fails([&] { run(op, x); }, ErrorCode::internal, {"does not fit"}));
  }
}

TEST(Registration, AKernelThatThrowsCommitsNothingAndLeavesTheContextUsable) {
  const std::string op = operator_that_runs([](const Arguments& a) {
    std::fill_n(a.output<float>(), kLength, 5.0F);
    if (*a.input<float>(0) == 0) fail(ErrorCode::invalid_argument, "x begins with 0");
  });
  const Array zero_first = iota({kLength});
  const Array ones = full({kLength}, 1);
  const FreshContext context;
  EXPECT_TRUE(fails([&] { run(op, zero_first, into(zero_first)); }, ErrorCode::invalid_argument,
                    {op + ": x begins with 0"}));
  EXPECT_TRUE(holds(zero_first, {0, 1, 2}));
  EXPECT_EQ(stats().kernel_runs, 0);
  EXPECT_TRUE(holds(run(op, ones, add_to(ones)), {6, 6, 6}));
}

TEST(Registration, NoExceptionOfAKernelCrossesTheCInterface) {
  const auto run_from_c = [](const auto& thrown) {
    const std::string op = operator_that_runs([=](const Arguments&) { throw thrown; });
    return ow_call_run(call_of(op, {iota({kLength})}), nullptr);
  };
  EXPECT_TRUE(gives(run_from_c(std::logic_error("a slip")), OW_ERROR_INTERNAL, "a slip"));
  EXPECT_TRUE(gives(run_from_c(std::bad_alloc()), OW_ERROR_OUT_OF_MEMORY, "out of memory"));
  EXPECT_TRUE(gives(run_from_c(42), OW_ERROR_INTERNAL, "unknown type"));
}

TEST(Registration, AKernelMayCallOperatorsThatNeedScratchMemoryOfTheirOwn) {
  // Gives x + reversed x. The inner call and the outer one each need a temporary.
  const std::string op = operator_that_runs([](const Arguments& a) {
    const Descriptor vector(DType::f32, {kLength});
    const Array out = Array::borrow(a.outputs[0], vector);
    relu(Array::borrow(a.inputs[0], vector), into(out));
    add(out, out.slice(0, {.step = -1}), into(out));
  });
  const Array x = Array::from_values({kLength}, Floats{1, 2, 4});
  const FreshContext context;
  EXPECT_TRUE(holds(run(op, x, add_to(x)), {6, 6, 9}));
  EXPECT_TRUE(holds(run(op, x, into(x)), {15, 12, 15}));
  EXPECT_EQ(std::tuple(stats().kernel_runs, stats().copy_back, stats().add_back),
            std::tuple(6, 3, 1));
}

TEST(Registration, AKernelMayCallOperatorsWhileItPlans) {
  const std::string op = new_operator();
  register_kernel(filling(op, "test.table", 0, [](Plan& plan) {
    plan.run = [table = add(iota({kLength}), full({1}, 7)).to_vector()](const Arguments& a) {
      std::ranges::copy(table, a.output<float>());
    };
  }));
  EXPECT_TRUE(holds(run(op), {7, 8, 9}));
}

}  // namespace
}  // namespace opweave::testing
