// When elementwise programs are compiled, and what becomes of their code. The conformance matrix
// checks what they compute. The process keeps compiled code, so each test has a program of its own.

#include "cuda/emulation/nvrtc/programs.hpp"

#include <unistd.h>

#include <filesystem>
#include <thread>

#include "cuda/captured.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/invoke.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using emulation::programs;
using ::testing::HasSubstr;

constexpr Device kGpu{DeviceType::cuda};

/// `function(x * y) + number`.
Array chain(std::string_view function, const Array& x, const Array& y, double number = 1) {
  Elementwise program;
  const auto product = program.apply("mul", {program.operand(x), program.operand(y)});
  program.apply("add", {program.apply(function, {product}), number});
  return elementwise(program)[0];
}

::testing::AssertionResult chain_is_right(std::string_view function, const Shape& x_shape = {3, 40},
                                          const Shape& y_shape = {40}, double number = 1) {
  const Array x = noise(x_shape, 0);
  const Array y = noise(y_shape, 1);
  return is_close(chain(function, x.to(kGpu), y.to(kGpu), number), chain(function, x, y, number));
}

Explanation explain_chain(std::string_view function) {
  const Array x = noise({3, 40}, 0).to(kGpu);
  return explain([&] { chain(function, x, x); });
}

/// Ends a process that a death test started, with success if its test has not failed.
[[noreturn]] void finish_process() { std::_Exit(::testing::Test::HasFailure() ? 1 : 0); }

TEST(Programs, OneCompileServesEveryShapeLayoutNumberAndDevice) {
  const std::int64_t before = programs().compiles;
  EXPECT_THAT(explain_chain("sin").detail, HasSubstr("compiled program"));
  EXPECT_TRUE(chain_is_right("sin", {3, 40}, {3, 1}, 2));
  EXPECT_TRUE(chain_is_right("sin", {1027}, {}, -0.5));
  plan_cache::clear();
  EXPECT_TRUE(chain_is_right("sin", {2, 3, 5}, {2, 1, 5}));
  const Array x = noise({9, 9}, 0);
  const Array far = x.to(Device{DeviceType::cuda, 1});
  EXPECT_TRUE(is_close(chain("sin", far, far.transpose()), chain("sin", x, x.transpose())));
  EXPECT_EQ(programs().compiles, before + 1);
}

TEST(Programs, SingleOperatorsAndEpiloguesOfOneFunctionCompileNothing) {
  const std::int64_t before = programs().compiles;
  const Array x = noise({8, 8}, 0).to(kGpu);
  const Array terms[] = {x, x, x, x, x};
  gelu(add(x, x));
  add_n(terms);
  cast(x, {DType::i32});
  linear(x, x, {}, {}, Epilogue().then("erf"));
  EXPECT_EQ(programs().compiles, before);
}

TEST(Programs, APolicyCanForbidCompiling) {
  const FreshContext context({.deny = {"cuda/nvrtc"}});
  const std::int64_t before = programs().compiles;
  EXPECT_TRUE(chain_is_right("expm1"));
  EXPECT_THAT(explain_chain("expm1").detail, HasSubstr("interpreted program"));
  EXPECT_EQ(programs().compiles, before);
}

TEST(Programs, EveryFunctorCompiles) {
  // One program for each dtype has every operator that takes it, which is quicker than one each.
  for (const DType dtype : {DType::f32, DType::f64, DType::i64}) {
    const Array host = add(abs(noise({12}, 0)), full({}, 1.25)).astype(dtype);
    const auto run_all = [&](const Array& x) {
      std::vector<Elementwise> all(1);
      auto value = all.back().operand(x);
      auto total = value;
      for (const OpDef* op : operators()) {
        if (!op->elementwise) continue;
        for (int output = 0; output < std::ssize(op->outputs); ++output) {
          const auto add_step = [&](Elementwise& program, Elementwise::Value input) {
            const auto result =
                program.apply(*op, std::vector(op->inputs.size(), input), {}, output);
            return program.apply("cast", {result}, CastOptions{dtype});
          };
          try {
            Elementwise alone;
            add_step(alone, alone.operand(host));
            // An operator that does not take the dtype, or is not finite here, is left out.
            const auto values = elementwise(alone)[0].to_vector<double>();
            if (!std::ranges::all_of(values, [](double v) { return std::isfinite(v); })) continue;
          } catch (const Error&) {
            continue;
          }
          if (all.back().program().steps().size() + 8 > ElementwiseProgram::kMaxSteps)
            total = value = all.emplace_back().operand(x);
          total = all.back().apply("add", {total, add_step(all.back(), value)});
        }
      }
      std::vector<Array> sums;
      sums.reserve(all.size());
      for (const Elementwise& program : all) sums.push_back(elementwise(program)[0]);
      return add_n(sums);
    };
    const FreshContext context;
    const std::int64_t before = programs().compiles;
    EXPECT_TRUE(is_close(run_all(host.to(kGpu)), run_all(host))) << to_string(dtype);
    EXPECT_GT(programs().compiles, before);
    EXPECT_EQ(stats().failure_fallbacks, 0);
  }
}

TEST(Programs, AFailureToCompileOrLoadIsCountedAndWarnedOfAndTheInterpreterRuns) {
  for (const auto& [fault, function] : {std::pair(&programs().compiling_fails, "cos"),
                                        std::pair(&programs().loading_fails, "tan")}) {
    const FreshContext context;
    std::string warnings;
    set_warning_handler([&](const std::string& message) { warnings += message; });
    *fault = true;
    EXPECT_TRUE(chain_is_right(function));
    EXPECT_EQ(explain_chain(function).kernel, "cuda.elementwise/interpreted");
    *fault = false;
    set_warning_handler({});
    EXPECT_EQ(stats().failure_fallbacks, 1);
    EXPECT_THAT(warnings,
                HasSubstr(fault == &programs().loading_fails ? "failed to load a compiled program"
                                                             : "NVRTC failed to compile"));
  }
}

TEST(Programs, AnotherThreadMayCompileDuringACapture) {
  FreshContext context;
  context.set_stream(Stream::create(kGpu));
  const Array x = noise({8}, 0).to(kGpu);
  const Array y = relu(x);
  relu(x, into(y));
  const Captured graph(context.stream(kGpu), [&] {
    relu(x, into(y));
    std::thread([&] {
      EXPECT_THAT(explain([&] { chain("sinh", x, x); }).detail, HasSubstr("compiled program"));
    }).join();
  });
  graph.replay();
}

TEST(Programs, AGraphOutlivesThePlanAndTheContextOfItsProgram) {
  const Stream stream = Stream::create(kGpu);
  Array x;
  Array y;
  std::optional<Captured> graph;
  {
    FreshContext context;
    context.set_stream(stream);
    x = noise({40}, 0).to(kGpu);
    chain("cosh", x, x);
    graph.emplace(stream, [&] { y = chain("cosh", x, x); });
  }
  plan_cache::clear();
  graph->replay();
  stream.synchronize();
  EXPECT_TRUE(is_close(y, chain("cosh", noise({40}, 0), noise({40}, 0))));
}

TEST(ProgramsDeathTest, ASecondProcessTakesTheCodeFromTheStore) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The children run this test from its start, and inherit the folder.
  setenv("OPWEAVE_TEST_STORE", text(::testing::TempDir(), "programs", getpid()).c_str(), 0);
  const std::string folder = std::getenv("OPWEAVE_TEST_STORE");
  const auto run_and_expect = [&](std::int64_t compiles) {
    const FreshContext context({}, {}, std::make_shared<DiskStore>(folder));
    EXPECT_TRUE(chain_is_right("erf"));
    // The vendors' kernels have passes too, and cuDNN a serialized plan of its own.
    const Array x = noise({1, 8, 4, 4}, 0);
    const Array w = noise({8, 8, 1, 1}, 1);
    const auto layers = [](const Array& x, const Array& w) {
      const Array y = conv(x, w, {}, {}, {}, Epilogue().then("sin").then("erf"));
      return linear(y, y.reshape({32, 4}), {}, {}, Epilogue().then("cos").then("erf"));
    };
    EXPECT_TRUE(is_close(layers(x.to(kGpu), w.to(kGpu)), layers(x, w)));
    EXPECT_EQ(programs().compiles, compiles);
    EXPECT_EQ(programs().loads, 3);
    finish_process();
  };
  EXPECT_EXIT(run_and_expect(3), ::testing::ExitedWithCode(0), "");
  EXPECT_EXIT(run_and_expect(0), ::testing::ExitedWithCode(0), "");
  std::filesystem::remove_all(folder);
}

TEST(ProgramsDeathTest, OnceTheProcessHoldsTooMuchCodeNewProgramsAreInterpreted) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fill_the_table = [] {
    programs().padding = 64 << 20;
    EXPECT_TRUE(chain_is_right("exp"));
    EXPECT_TRUE(chain_is_right("neg"));
    EXPECT_THAT(explain_chain("exp").detail, HasSubstr("compiled program"));
    EXPECT_THAT(explain_chain("neg").detail, HasSubstr("interpreted program"));
    EXPECT_EQ(programs().compiles, 1);
    finish_process();
  };
  EXPECT_EXIT(fill_the_table(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace opweave::testing
