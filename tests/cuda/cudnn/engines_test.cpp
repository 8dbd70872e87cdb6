// Which engines a policy gets, and whose plans and handles they run with.

#include "cuda/cudnn/support.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Launch = emulation::Cudnn::Run;

void large_conv(DType dtype) {
  conv(unbacked(dtype, {32, 64, 56, 56}), unbacked(dtype, {64, 64, 3, 3}), {}, {.padding = 1});
}

void large_weights_gradient() {
  const Array x = unbacked(DType::f32, {32, 64, 56, 56});
  conv_backward(x, x, unbacked(DType::f32, {64, 64, 3, 3}), {.padding = 1},
                {.x = {.request = Request::skip}, .bias = {.request = Request::skip}});
}

/// Plans with each of cuDNN's variants in turn, and gives how many there are.
int for_each_variant(Policy policy, const std::function<void()>& call,
                     const std::function<void(const Explanation&)>& check) {
  policy.only = {"cudnn"};
  for (int count = 0;; ++count) {
    const FreshContext context(policy);
    try {
      const Explanation explanation = explain(call);
      check(explanation);
      policy.deny.push_back(explanation.kernel);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::unsupported) << error.what();
      return count;
    }
  }
}

int variants_with(cudnnBackendNumericalNote_t note, const Policy& policy,
                  const std::function<void()>& call) {
  int count = 0;
  EXPECT_GT(
      for_each_variant(policy, call, [&](const auto&) { count += last_plan_has(note) ? 1 : 0; }),
      1);
  return count;
}

TEST_F(Cudnn, StrictF32HasNoTensorCoreEngine) {
  constexpr auto kNote = CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
  EXPECT_EQ(variants_with(kNote, {}, [] { large_conv(DType::f32); }), 0);
  EXPECT_EQ(variants_with(kNote, {}, large_weights_gradient), 0);
  EXPECT_GT(variants_with(kNote, {.precision = Precision::tf32}, [] { large_conv(DType::f32); }),
            0);
  EXPECT_GT(variants_with(kNote, {}, [] { large_conv(DType::f16); }), 0);
}

TEST_F(Cudnn, DeterministicPolicyHasOnlyDeterministicEngines) {
  constexpr auto kNote = CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  EXPECT_GT(variants_with(kNote, {}, large_weights_gradient), 0);
  EXPECT_EQ(variants_with(kNote, {.deterministic = true}, large_weights_gradient), 0);
}

TEST_F(Cudnn, WorkspaceLimitChoosesAnotherEngine) {
  const auto call = [] { large_conv(DType::f16); };
  const FreshContext context;
  const std::int64_t wanted = explain(call).workspace;
  ASSERT_GT(wanted, 0);
  for (const std::int64_t limit : {wanted / 2, std::int64_t{0}}) {
    EXPECT_GT(for_each_variant({.workspace_limit = limit}, call,
                               [&](const Explanation& e) { EXPECT_LE(e.workspace, limit); }),
              0);
  }
}

TEST_F(Cudnn, VariantsAreFewAndNameTheirEngines) {
  const int count = for_each_variant(
      {}, [] { large_conv(DType::f16); },
      [](const Explanation& e) {
        EXPECT_THAT(e.kernel,
                    ::testing::MatchesRegex("cudnn.conv/plain:eng[0-9]+(_k[0-9]+=-?[0-9]+)*"));
      });
  EXPECT_EQ(count, 4);
}

TEST_F(Cudnn, ContextsShareOneBuildAndHaveTheirOwnPlansAndHandles) {
  const Array x = noise(DType::f32, {1, 4, 5, 5});
  const Array w = noise(DType::f32, {4, 4, 3, 3});
  current_stream(kGpu).synchronize();
  std::vector<Launch> runs;
  cudnn().on_run = [&](const Launch& run) { return runs.push_back(run), 0.0; };
  const emulation::Cudnn before = cudnn();
  {
    Context first;
    Context second;
    const Stream stream = Stream::create(kGpu);
    for (Context* context : {&first, &second, &first}) {
      if (runs.size() == 2) context->set_stream(stream);
      const Context::Scope scope(*context);
      conv(x, w);
      context->synchronize();
    }
    ASSERT_EQ(runs.size(), 3);
    EXPECT_NE(runs[0].plan, runs[1].plan);
    EXPECT_NE(runs[0].handle, runs[1].handle);
    EXPECT_EQ(runs[0].plan, runs[2].plan);
    EXPECT_EQ(runs[2].stream, stream.handle());
    EXPECT_EQ(cudnn().built - before.built, 1);
    EXPECT_EQ(cudnn().plans - before.plans, 2);
  }
  EXPECT_EQ(cudnn().plans, before.plans);
  const std::int64_t handles = cudnn().handles;
  const FreshContext later;
  conv(x, w);
  Context::current().synchronize();
  EXPECT_EQ(cudnn().handles, handles) << "it takes over a handle";
}

TEST_F(Cudnn, TuningPicksTheEngineThatEventsFindFastest) {
  const Array x = noise(DType::f32, {1, 4, 5, 5});
  const Array w = noise(DType::f32, {4, 4, 3, 3});
  const auto call = [&] { conv(x, w); };
  std::string last;
  ASSERT_GT(for_each_variant({}, call, [&](const Explanation& e) { last = e.kernel; }), 1);
  const std::int64_t fastest = std::stoll(last.substr(last.find("eng") + 3));
  cudnn().on_run = [&](const Launch& run) { return run.engine == fastest ? 1e-3 : 2e-3; };

  const FreshContext context(
      {.only = {"cudnn"}, .tune = true, .tune_budget = 1e6, .cache_dir = ""});
  call();
  const Explanation tuned = explain(call);
  EXPECT_THAT(tuned.kernel, StartsWith(last.substr(0, last.find("_k"))));
  ASSERT_GT(tuned.timings.size(), 1);
  EXPECT_NEAR(tuned.timings.front().seconds, 1e-3, 1e-4);
  EXPECT_NEAR(tuned.timings.back().seconds, 2e-3, 1e-4);
}

TEST_F(Cudnn, WarmCallCanBeCapturedAndReplayed) {
  const Array x = full({1, 2, 2, 2}, 1).to(kGpu);
  const Array w = full({1, 2, 1, 1}, 1).to(kGpu);
  const Array bias = full({1}, 1).to(kGpu);
  const Array y = full({1, 1, 2, 2}, 0).to(kGpu);
  current_stream(kGpu).synchronize();
  FreshContext context;
  const Stream stream = Stream::create(kGpu);
  context.set_stream(stream);
  const auto call = [&] { conv(x, w, bias, {}, {y, Request::accumulate}); };
  EXPECT_THAT(explain(call).kernel, HasSubstr("biased"));
  call();
  EXPECT_EQ(stats().direct, 1);

  auto* const handle = static_cast<cudaStream_t>(stream.handle());
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(handle, cudaStreamCaptureModeGlobal), cudaSuccess);
  call();
  ASSERT_EQ(cudaStreamEndCapture(handle, &graph), cudaSuccess);
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);
  for (int i = 0; i < 2; ++i) cudaGraphLaunch(replay, handle);
  EXPECT_TRUE(holds(y.to(Device{}), {9, 9, 9, 9}));
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

}  // namespace
}  // namespace opweave::testing
