// What planning costs in questions to cuDNN and in compiles, and what happens when cuDNN fails.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "cuda/cudnn/support.hpp"
#include "opweave/invoke.hpp"
#include "opweave/warnings.hpp"
#include "plan/check.hpp"
#include "support/cells.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using enum DType;

/// Each test has its own number of channels, since cuDNN's answers are remembered.
Explanation plan_conv(std::int64_t channels, std::int64_t size) {
  return explain([&] {
    conv(unbacked(f16, {8, channels, size, size}, "nhwc"),
         unbacked(f16, {channels, channels, 3, 3}, "nhwc"), unbacked(f16, {channels}),
         {.padding = 1}, {}, Epilogue().silu());
  });
}

TEST_F(Cudnn, ANewConvolutionAsksOneQuestionAndASimilarOneNone) {
  const FreshContext context;
  const std::int64_t before = cudnn().queries;
  EXPECT_THAT(plan_conv(72, 48).detail, HasSubstr("on tensor cores"));
  EXPECT_EQ(cudnn().queries - before, 1);
  for (std::int64_t size = 49; size <= 64; ++size)
    EXPECT_THAT(plan_conv(72, size).detail, HasSubstr("on tensor cores"));
  EXPECT_EQ(cudnn().queries - before, 1);
  plan_conv(72, 256);
  EXPECT_EQ(cudnn().queries - before, 2);
}

TEST_F(Cudnn, IsNotAskedAboutAKernelThatIsExcludedOrRanksLower) {
  const std::int64_t before = cudnn().queries;
  const FreshContext context({.deny = {"cudnn.conv"}});
  EXPECT_THAT(plan_conv(80, 8).kernel, StartsWith("cuda.conv"));
  const Quantized x{unbacked(u8, {2, 16, 5, 6})};
  const Quantized weights{unbacked(s8, {8, 16, 3, 3})};
  EXPECT_THAT(explain([&] { quantized_conv(x, weights, {}, {}); }).kernel, StartsWith("cublaslt."));
  EXPECT_EQ(cudnn().queries, before);
}

TEST_F(Cudnn, AGrowingCacheBuildsOnlyForEachBucket) {
  const FreshContext context;
  const Array query = unbacked(bf16, {1, 32, 64, 128});
  const emulation::Cudnn before = cudnn();
  for (std::int64_t keys = 1100; keys < 2048; keys += 64) {
    const Array cache = unbacked(bf16, {1, 8, keys, 128});
    const AttentionOptions options{.causal = true, .alignment = CausalAlignment::bottom_right};
    EXPECT_THAT(explain([&] { attention(query, cache, cache, {}, options); }).kernel,
                StartsWith("cudnn.attention"));
  }
  EXPECT_EQ(cudnn().built - before.built, 2) << "for 1536 keys and for 2048";
  EXPECT_EQ(cudnn().queries - before.queries, 2);
}

TEST_F(Cudnn, TheLengthsOfABucketShareOneLoadedPlan) {
  const Array query = noise(f16, {1, 1, 20, 8});
  const Array cache = noise(f16, {1, 1, 50, 8});
  const FreshContext context;
  attention(query, cache, cache);
  const emulation::Cudnn before = cudnn();
  attention(query.slice(2, {1}), cache.slice(2, {9}), cache.slice(2, {9}));
  EXPECT_EQ(stats().plan_builds, 2);
  EXPECT_EQ(cudnn().built, before.built);
  EXPECT_EQ(cudnn().loaded, before.loaded);
}

/// Collects the warnings for as long as it lives.
struct Warnings {
  Warnings() {
    set_warning_handler([this](const std::string& message) { all += message; });
  }
  ~Warnings() { set_warning_handler({}); }

  std::string all;
};

TEST_F(Cudnn, PlansCompiledAtRunTimeReloadFromTheStore) {
  cudnn().compiles = true;
  const Policy policy{.cache_dir = std::filesystem::temp_directory_path() /
                                   ("opweave-compiled-" + std::to_string(getpid())),
                      .verify = true};
  const Array x = noise(bf16, {1, 1, 24, 8});
  const auto train = [&] {
    plan_cache::clear();
    const FreshContext context(policy);
    const auto [result, log_sum_exp] = attention_saving(x, x, x, {}, {.causal = true});
    attention_backward(x, x, x, x, result, log_sum_exp, {}, {.causal = true});
    return stats().disk_hits;
  };
  EXPECT_EQ(train(), 0);

  Warnings warnings;
  const emulation::Cudnn before = cudnn();
  EXPECT_EQ(train(), 2);
  EXPECT_EQ(warnings.all, "");
  EXPECT_EQ(cudnn().built, before.built);
  EXPECT_GT(cudnn().loaded, before.loaded);
  EXPECT_EQ(cudnn().loaded_hollow, before.loaded_hollow) << "cuDNN itself did not reload them";
  std::filesystem::remove_all(*policy.cache_dir);
}

// A release that lays a problem out in another way must not take the earlier release's plan.
TEST_F(Cudnn, APlanIsRestoredOnlyForTheGraphThatItWasBuiltFor) {
  const Array x = noise(f16, {1, 8, 6, 6});
  const Array w = noise(f16, {8, 8, 3, 3});
  const OpDef& op = find_operator("conv");
  const ConvOptions options;
  const std::vector<Array> inputs = {x, w, {}};
  const std::vector<Output> outputs(1);
  const auto problem_under = [&](const Policy& policy) {
    Problem problem = problem_of({op, inputs, options, outputs}, inputs, policy);
    problem.device = kGpu;
    check_problem(problem);
    return problem;
  };
  const std::vector<const Kernel*> kernels = kernels_of("conv");
  const Kernel& kernel = **std::ranges::find(kernels, "cudnn.conv", &Kernel::name);
  const Problem row_major = problem_under({.strict = true});
  const std::string variant = kernel.best_guess(row_major);
  const auto stored =
      std::make_shared<const std::string>(*kernel.plan(row_major, variant).serialized);
  EXPECT_NO_THROW(kernel.restore(row_major, variant, stored));
  EXPECT_TRUE(fails([&] { kernel.restore(problem_under({}), variant, stored); },
                    ErrorCode::unsupported, {"other graphs"}));
}

TEST_F(Cudnn, AttentionWhoseDropoutMaskWouldFillTheGpuStaysOnOurKernel) {
  const Array x = unbacked(bf16, {8, 32, 16384, 128});
  const FreshContext context;
  EXPECT_THAT(explain([&] { attention(x, x, x); }).kernel, StartsWith("cudnn."));
  EXPECT_THAT(explain([&] { attention(x, x, x, {}, {.dropout = 0.1}); }).kernel,
              StartsWith("cuda."));
}

TEST_F(Cudnn, AFailureToBuildIsCountedAndWarnedOf) {
  const Array x = full({1, 2, 2, 2}, 1).to(kGpu);
  const Array w = full({1, 2, 1, 1}, 1).to(kGpu);
  for (const cudnnStatus_t status : {CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED,
                                     CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING}) {
    plan_cache::clear();
    cudnn().build_status = status;
    Warnings warnings;
    const FreshContext context;
    EXPECT_TRUE(holds(conv(x, w), {2, 2, 2, 2}));
    EXPECT_EQ(stats().failure_fallbacks, 1);
    EXPECT_THAT(warnings.all, HasSubstr(cudnnGetErrorString(status)));

    // The conformance matrix takes only `unsupported` for a kernel that declines.
    const FreshContext only({.only = {"cudnn"}});
    EXPECT_TRUE(fails([&] { conv(x, w); }, ErrorCode::internal));
  }
}

// What was found about a ReLU holds for the rest of a process, so this takes a new one.
TEST_F(Cudnn, AReluThatLosesNaNIsFoundOutAndNotUsed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto convolve_and_exit = [] {
    cudnn().relu_keeps_nan = false;
    const Array x = full({1, 8, 1, 1}, kNaN).astype(f16).to(kGpu);
    const Array w = noise(f16, {8, 8, 1, 1});
    const Array bias = noise(f16, {8});
    const auto call = [&] { return conv(x, w, bias, {}, {}, Epilogue().relu()); };
    const bool is_right = holds(call(), Floats(8, kNaN)) && stats().failure_fallbacks == 0;
    std::_Exit(is_right && explain([&] { call(); }).kernel.starts_with("cudnn.conv/biased") ? 0
                                                                                            : 1);
  };
  EXPECT_EXIT(convolve_and_exit(), ::testing::ExitedWithCode(0), "");
}

TEST_F(Cudnn, AVersionThatIsTooOldIsAnError) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("OPWEAVE_EMULATED_CUDNN", "90800", /*replace=*/1);
  const auto use_and_exit = [] {
    std::_Exit(fails([] { full({}, 1).to(kGpu); }, ErrorCode::device, {"9.8.0", "9.11.0"}) ? 0 : 1);
  };
  EXPECT_EXIT(use_and_exit(), ::testing::ExitedWithCode(0), "");
  unsetenv("OPWEAVE_EMULATED_CUDNN");
}

TEST_F(Cudnn, AStemsWeightsGradientSplitsItsSums) {
  const FreshContext context;
  const Explanation explanation = explain([] {
    conv_backward(unbacked(bf16, {64, 64, 112, 112}, "nhwc"),
                  unbacked(bf16, {64, 3, 224, 224}, "nhwc"), unbacked(bf16, {64, 3, 7, 7}, "nhwc"),
                  {.stride = 2, .padding = 3}, {.x = {.request = Request::skip}});
  });
  EXPECT_THAT(explanation.kernel, HasSubstr(text("_k", int{CUDNN_KNOB_TYPE_SPLIT_K_SLC}, "=")));
}

TEST_F(Cudnn, HalfStemsAndDepthwiseLayersWithABiasGetFastEngines) {
  const FreshContext context;
  const auto plan = [](const Shape& image, const Shape& filters, const ConvOptions& options) {
    return explain([&] {
      conv(unbacked(f16, image, "nhwc"), unbacked(f16, filters, "nhwc"),
           unbacked(f16, {filters[0]}), options);
    });
  };
  EXPECT_THAT(plan({32, 3, 224, 224}, {64, 3, 7, 7}, {.stride = 2, .padding = 3}).detail,
              HasSubstr("on tensor cores"));
  EXPECT_THAT(plan({32, 192, 28, 28}, {192, 1, 3, 3}, {.padding = 1, .groups = 192}).kernel,
              StartsWith("cudnn.conv/plain"));
}

}  // namespace
}  // namespace opweave::testing
