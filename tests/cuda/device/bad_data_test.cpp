// Indices and class targets that are out of range, in calls and in replays of captured calls.

#include <cuda_runtime_api.h>

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

using Integers = std::vector<std::int64_t>;

constexpr Device kGpu{DeviceType::cuda};
constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kFar = std::int64_t{1} << 40;

Array vector_of(const Integers& values) { return Array::from_values({std::ssize(values)}, values); }

/// The error of a call or of the wait after it.
std::string error_of(const std::function<void()>& body) {
  try {
    body();
    Context::current().synchronize();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    return error.what();
  }
  return "none";
}

/// A call on x [3, 3] and three indices or targets, into a destination of `shape`.
struct Use {
  const char* op;
  Shape shape;
  std::function<void(const Array& x, const Array& picks, const Output& out)> call;
};

std::vector<Use> uses() {
  const auto row = [](const Array& x) { return x.slice(0, {0, 1}).reshape({3}); };
  return {
      {"embedding", {3, 3}, [](auto& x, auto& at, auto& out) { embedding(x, at, {}, out); }},
      {"embedding_backward",
       {3, 3},
       [](auto& x, auto& at, auto& out) { embedding_backward(x, at, {3, 3}, {}, out); }},
      {"index", {3}, [](auto& x, auto& at, auto& out) { index(x, std::vector{at, at}, {}, out); }},
      {"index_copy", {3, 3}, [](auto& x, auto& at, auto& out) { index_copy(x, at, x, {}, out); }},
      {"index_copy_backward",
       {3, 3},
       [](auto& x, auto& at, auto& out) { index_copy_backward(x, at, {}, {out, skip()}); }},
      {"cross_entropy",
       {},
       [](auto& x, auto& at, auto& out) { cross_entropy(x, at, {}, {}, out); }},
      {"cross_entropy_backward",
       {3, 3},
       [=](auto& x, auto& at, auto& out) {
         cross_entropy_backward(row(x), x, at, row(x), {.reduction = Reduction::none}, out);
       }},
      {"nll_loss", {}, [=](auto& x, auto& at, auto& out) { nll_loss(x, at, row(x), {}, out); }},
  };
}

/// A context with a stream of its own, and a graph of what `body` does there when it is warm.
class Replayer {
 public:
  explicit Replayer(const std::function<void()>& body) {
    context.set_stream(stream_);
    body();
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamBeginCapture(handle(), cudaStreamCaptureModeGlobal), cudaSuccess);
    body();
    EXPECT_EQ(cudaStreamEndCapture(handle(), &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&graph_, graph, 0), cudaSuccess);
    cudaGraphDestroy(graph);
  }
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;
  ~Replayer() { destroy_graph(); }

  void replay() { EXPECT_EQ(cudaGraphLaunch(graph_, handle()), cudaSuccess); }
  void destroy_graph() {
    if (graph_ != nullptr) cudaGraphExecDestroy(std::exchange(graph_, nullptr));
  }
  std::string report() {
    return error_of([&] { context.synchronize(); });
  }

  FreshContext context;

 private:
  cudaStream_t handle() const { return static_cast<cudaStream_t>(stream_.handle()); }

  Stream stream_ = Stream::create(kGpu);
  cudaGraphExec_t graph_ = nullptr;
};

TEST(BadData, TheErrorIsTheCpusAndTheNextCallWorks) {
  const Array x = iota({3, 3});
  for (const Use& use : uses()) {
    for (const Integers& bad : {Integers{0, 3, 1}, {-4, 0, 0}, {4, kFar, -kFar}, {1, 1, kLowest}}) {
      FreshContext context;
      const Array out = full(use.shape, 7).to(kGpu);
      const std::string error =
          error_of([&] { use.call(x.to(kGpu), vector_of(bad).to(kGpu), into(out)); });
      EXPECT_THAT(error, ::testing::StartsWith(use.op));
      EXPECT_EQ(error, error_of([&] { use.call(x, vector_of(bad), {}); }));
      EXPECT_NO_THROW(use.call(x.to(kGpu), vector_of({0, 1, 2}).to(kGpu), into(out)));
      EXPECT_NO_THROW(context.synchronize());
    }
  }
}

TEST(BadData, ALengthOutOfRangeIsAnErrorInACallAndInAReplay) {
  const auto call = [](const Array& ones, const Array& lengths, const Output& out) {
    const Array weights = ones.slice(0, {0, 1}).slice(1, {0, 1});
    rnn(ones, {weights.reshape({1, 1, 1, 1}), weights.reshape({1, 1, 1, 1, 1})}, {}, lengths, {},
        {out});
  };
  const Array x = full({2, 3, 1}, 1).to(kGpu);
  const Array out = full({2, 3, 1}, 7).to(kGpu);
  const Array bad = vector_of({2, kFar, -1});
  const std::string expected = error_of([&] { call(full({2, 3, 1}, 1), bad, {}); });
  EXPECT_THAT(expected, ::testing::StartsWith("rnn: lengths has"));
  EXPECT_EQ(error_of([&] { call(x, bad.to(kGpu), into(out)); }), expected);

  const Array lengths = vector_of({0, 1, 2}).to(kGpu);
  Replayer graph([&] { call(x, lengths, into(out)); });
  transfer(bad, lengths);
  graph.replay();
  EXPECT_EQ(graph.report(), expected);
}

TEST(BadData, AttentionReadsItsLengthsInEachReplayAndReportsABadOne) {
  const auto call = [](const Array& x, const Array& lengths, const Output& out) {
    attention(x, x, x, {}, {}, out, lengths);
  };
  const Array x = full({3, 1, 2, 1}, 1).to(kGpu);
  const Array out = full({3, 1, 2, 1}, 7).to(kGpu);
  const Array bad = vector_of({2, kFar, -1});
  const std::string expected = error_of([&] { call(full({3, 1, 2, 1}, 1), bad, {}); });
  EXPECT_THAT(expected, ::testing::StartsWith("attention: lengths has"));
  EXPECT_EQ(error_of([&] { call(x, bad.to(kGpu), into(out)); }), expected);

  const Array lengths = vector_of({0, 1, 2}).to(kGpu);
  Replayer graph([&] { call(x, lengths, into(out)); });
  transfer(vector_of({2, 0, 1}), lengths);
  graph.replay();
  EXPECT_EQ(graph.report(), "none");
  EXPECT_TRUE(holds(out, {1, 1, 0, 0, 1, 1}));
  transfer(bad, lengths);
  graph.replay();
  EXPECT_EQ(graph.report(), expected);
}

TEST(BadData, SeveralBlocksAgreeOnTheOneThatTheCpuNames) {
  Integers values(6000, 1);
  values[1500] = 5;
  values[3300] = 9;
  values[5999] = -7;
  const auto errors_on = [&](Device device) {
    const Array x = full({6000, 3}, 1).to(device);
    const Array bad = vector_of(values).to(device);
    return std::vector{error_of([&] { index_select(x, bad, {.axis = 1}); }),
                       error_of([&] { index(x, std::vector{abs(bad), bad}); }),
                       error_of([&] { nll_loss(x, bad); })};
  };
  EXPECT_EQ(errors_on(kGpu), errors_on(Device{}));
}

TEST(BadData, AReplayIsReportedOnceByTheNextSynchronize) {
  const Array good = vector_of({2, 0, 2});
  const Array bad = vector_of({1, kFar, -kFar});
  for (const Use& use : uses()) {
    SCOPED_TRACE(use.op);
    const Array x = iota({3, 3}).to(kGpu);
    const Array picks = vector_of({0, 1, 2}).to(kGpu);
    const Array out = full(use.shape, 7).to(kGpu);
    Replayer graph([&] { use.call(x, picks, into(out)); });
    graph.replay();
    EXPECT_EQ(graph.report(), "none");

    const std::string error = error_of([&] { use.call(iota({3, 3}), bad, {}); });
    const Array expected = full(use.shape, 0).to(kGpu);
    use.call(x, good.to(kGpu), into(expected));
    transfer(bad, picks);
    graph.replay();
    // A good replay does not hide it.
    transfer(good, picks, {.blocking = false});
    graph.replay();
    EXPECT_EQ(graph.report(), error);
    EXPECT_EQ(graph.report(), "none");
    EXPECT_TRUE(holds(out, expected.to_vector<float>()));
  }
}

TEST(BadData, AReplayLeavesAnArrayThatItUpdatesAsItWas) {
  const Array x = iota({3}).to(kGpu);
  const Array source = full({2}, 0).to(kGpu);
  const Array picks = vector_of({0, 1}).to(kGpu);
  Replayer graph([&] { index_add(x, picks, source, {}, into(x)); });
  transfer(full({2}, 5), source);
  transfer(vector_of({0, 3}), picks);
  graph.replay();
  EXPECT_THAT(graph.report(), ::testing::HasSubstr("holds 3"));
  EXPECT_TRUE(holds(x, {0, 1, 2}));
}

TEST(BadData, AReportOutlivesItsGraphAndPlan) {
  const Array x = iota({3, 3}).to(kGpu);
  const Array picks = vector_of({0}).to(kGpu);
  const Array out = full({1, 3}, 0).to(kGpu);
  Replayer graph([&] { embedding(x, picks, {}, into(out)); });
  transfer(vector_of({8}), picks);
  graph.replay();
  graph.destroy_graph();
  plan_cache::clear();
  graph.context.trim();
  EXPECT_THAT(graph.report(), ::testing::StartsWith("embedding: indices holds 8"));
}

}  // namespace
}  // namespace opweave::testing
