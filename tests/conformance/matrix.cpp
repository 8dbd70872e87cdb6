// Every case, on every kernel that accepts it, in every dtype, layout, request and alias pattern,
// against the reference. Tests are named <suite>.<op>/<case>.

#include <algorithm>

#include "conformance/tiers.hpp"
#include "opweave/extend/text.hpp"
#include "support/arrays.hpp"
#include "support/cells.hpp"
#include "support/coverage.hpp"
#include "support/pools.hpp"

namespace opweave::testing {
namespace {

using enum Placement;

constexpr Placement kPlacements[] = {plain,        channels_last, blocked,  padded_blocked,
                                     strided_view, offset_view,   reversed, misaligned};
constexpr Request kRequests[] = {Request::write, Request::accumulate, Request::skip};

/// The outputs that apply to the case.
std::vector<int> outputs_of(const CellRunner& runner) {
  std::vector<int> outputs;
  for (int i = 0; i < std::ssize(runner.expected()); ++i) {
    if (runner.expected()[i]) outputs.push_back(i);
  }
  return outputs;
}

void run_layouts(CellRunner& runner, Placement placement) {
  runner.run({.inputs = placement, .state_in_place = true});
  for (const int output : outputs_of(runner)) {
    for (const Request request : {Request::write, Request::accumulate}) {
      runner.run(
          {.inputs = placement, .output = output, .destination = placement, .request = request});
    }
  }
}

/// Wherever a plan may overwrite an input, one of these cells makes it.
void run_over_each_input(CellRunner& runner) {
  for (const int output : outputs_of(runner)) {
    for (int input = 0; input < std::ssize(runner.operands()); ++input) {
      if (!runner.operands()[input]) continue;
      for (const Placement placement : {plain, channels_last})
        runner.run({placement, false, output, placement, Request::write, Alias::exact, input});
    }
  }
}

void conformance(const Case& c) {
  for (const DType dtype : c.dtypes) {
    CellRunner runner(c.instance(dtype));
    for (const Placement placement : kPlacements) {
      // What the rarer placements test does not depend on the case's dtype.
      if (dtype == c.dtypes.front() || c.aliasing || placement <= channels_last)
        run_layouts(runner, placement);
    }
    runner.run({.frozen = true});
    for (const Precision precision : {Precision::tf32, Precision::bf16}) {
      if (dtype == DType::f32 && c.op->flops) runner.run({.precision = precision});
    }
    for (const int output : outputs_of(runner)) {
      runner.run({.output = output, .request = Request::skip});
      if (runner.expected().size() > 1) runner.run({.output = output, .others_skipped = true});
      if (runner.operands().empty()) continue;
      runner.run({.inputs = channels_last,
                  .output = output,
                  .destination = channels_last,
                  .alias = Alias::exact});
    }
  }
}

/// For the sanitizers and the capped instruction sets: each kernel's loops, tails, gaps and
/// in-place runs, without the cells that differ only in what the planner does.
void short_tier_on(const Case& c, const std::shared_ptr<ThreadPool>& pool) {
  for (const DType dtype : c.dtypes) {
    const Instance instance = c.instance(dtype);
    // Without guards around its operands, so that a sanitizer sees a read beyond them.
    if (dtype != DType::f64 || test_device() == Device{}) {
      Policy policy{.device = test_device()};
      // compute-sanitizer's racecheck faults in some of the vendors' kernels.
      if (test_family() == "cuda") policy.deny = {"cudnn", "cublaslt"};
      Context context(policy, {}, {}, pool);
      const Context::Scope scope(context);
      EXPECT_NO_THROW(instance.on(test_device()).results());
    }
    CellRunner runner(instance, pool);
    runner.run({.destination = plain});
    if (dtype != c.dtypes.front()) continue;
    runner.run({.inputs = channels_last, .state_in_place = true});
    if (!c.aliasing) continue;
    for (const Placement placement : {padded_blocked, offset_view, reversed})
      run_layouts(runner, placement);
    run_over_each_input(runner);
  }
}

void short_tier(const Case& c) { short_tier_on(c, nullptr); }
void short_tier_on_a_serial_pool(const Case& c) {
  short_tier_on(c, std::make_shared<SerialPool>());
}

template <bool kThroughEngine>
void in_place(const Case& c) {
  CellRunner runner(c.instance(c.dtypes.front()));
  for (const int output : outputs_of(runner)) {
    for (const Placement placement : std::span(kPlacements).first(6)) {
      for (const Request request : kRequests) {
        // The other inputs are plain while the destination is alone, so that layouts also differ.
        const bool exists = runner.run({.output = output,
                                        .destination = placement,
                                        .request = request,
                                        .through_engine = kThroughEngine});
        EXPECT_TRUE(exists || output > 0)
            << "an aliasing case needs an even size on axis 1 of its result";
        for (int input = 0; input < std::ssize(runner.operands()); ++input) {
          if (!runner.operands()[input]) continue;
          for (const Alias alias : {Alias::exact, Alias::shifted, Alias::other_layout}) {
            Cell cell{placement, false, output, placement, request, alias, input};
            cell.through_engine = kThroughEngine;
            runner.run(cell);
          }
        }
      }
    }
  }
}

/// Only f64 falls to the reference on ordinary layouts.
void fast_kernels(const Case& c) {
  for (const DType dtype : c.dtypes) {
    if (dtype == DType::f64) continue;
    for (const char* layout : {"row_major", "channels_last"}) {
      const Instance instance = c.instance(dtype).with_operands(
          [&](const Array& operand) { return operand.to_layout(layout); });
      const FreshContext context;
      instance.results();
      EXPECT_EQ(stats().reference_fallbacks, 0) << to_string(dtype) << ' ' << layout;
    }
  }
}

TEST(Cases, EveryOperatorHasAnAliasingCaseAndABenchmark) {
  for (const OpDef* op : operators()) {
    const auto has = [&](bool Case::* kind) {
      return std::ranges::any_of(all_cases(), [&](const Case& c) { return c.op == op && c.*kind; });
    };
    EXPECT_TRUE(has(&Case::aliasing)) << op->name;
    EXPECT_TRUE(has(&Case::benchmark)) << op->name;
  }
}

/// Lists each kernel and variant that no cell ran. It is registered last.
class CoverageTest : public ::testing::Test {
  void TestBody() override {
    const ::testing::UnitTest& all = *::testing::UnitTest::GetInstance();
    for (int i = 0; i < all.total_test_suite_count(); ++i) {
      const ::testing::TestSuite& suite = *all.GetTestSuite(i);
      if (suite.name() == std::string_view("Conformance") &&
          suite.test_to_run_count() < suite.total_test_count())
        GTEST_SKIP() << "only a part of the matrix has run";
    }
    for (const auto& [name, needs_another_processor] : coverage().gaps(test_device().type)) {
      std::cout << "never ran: " << name << '\n';
      EXPECT_TRUE(needs_another_processor) << "no case runs " << name;
    }
  }
};

class CaseTest : public ::testing::Test {
 public:
  CaseTest(void (*body)(const Case&), const Case& c) : body_(body), case_(c) {}
  void TestBody() override { body_(case_); }

 private:
  void (*body_)(const Case&);
  const Case& case_;
};

void add_test(const char* suite, void (*body)(const Case&), const Case& c) {
  ::testing::RegisterTest(suite, text(c.op->name, "/", c.name).c_str(), nullptr, nullptr, __FILE__,
                          __LINE__, [body, &c] { return new CaseTest(body, c); });
}

}  // namespace
}  // namespace opweave::testing

int main(int argc, char** argv) try {
  using namespace opweave::testing;
  ::testing::InitGoogleTest(&argc, argv);
  for (const Case& c : all_cases()) {
    if (c.benchmark) {
      add_test("LargeOnAnyTeam", large_on_any_team, c);
      add_test("LargeOnLentPool", large_on_lent_pools, c);
      continue;
    }
    add_test("Conformance", conformance, c);
    add_test("Degenerate", degenerate_shapes, c);
    add_test("AnyTeam", any_team, c);
    add_test("NestedTeam", nested_team, c);
    add_test("Short", short_tier, c);
    add_test("SerialPool", short_tier_on_a_serial_pool, c);
    if (c.aliasing) add_test("InPlace", in_place<false>, c);
    if (c.aliasing) add_test("InPlaceEngine", in_place<true>, c);
    if (!c.unusual && test_device() == opweave::Device{}) add_test("FastKernel", fast_kernels, c);
  }
  ::testing::RegisterTest("Coverage", "EveryKernelAndVariantThatThisProcessorCanRunHasRun", nullptr,
                          nullptr, __FILE__, __LINE__, [] { return new CoverageTest; });
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
