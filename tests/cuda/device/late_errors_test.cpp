// Who is told of bad data, and when, given that no call waits for its check.

#include <cuda_runtime_api.h>

#include <thread>

#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

::testing::AssertionResult reports(const std::function<void()>& body) {
  return fails(body, ErrorCode::invalid_argument, {"embedding: indices holds 9"});
}

/// Waits as another library would, which opweave cannot see.
void wait_outside() { ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess); }

/// Runs `body` on a new thread, whose context has a stream of its own.
void on_another_thread(const std::function<void()>& body) {
  std::jthread([&] {
    FreshContext context;
    context.set_stream(Stream::create(kGpu));
    body();
  }).join();
}

class LateErrors : public ::testing::Test {
 protected:
  LateErrors() { context_.set_stream(stream_); }

  Array bad_call(const Output& out = {}) const { return embedding(table_, bad_, {}, out); }

  const Array table_ = iota({3, 2}).to(kGpu);
  const Array good_ = Array::from_values({1}, std::vector<std::int64_t>{1}).to(kGpu);
  const Array bad_ = Array::from_values({1}, std::vector<std::int64_t>{9}).to(kGpu);
  const Array out_ = full({1, 2}, 0).to(kGpu);
  const Stream stream_ = Stream::create(kGpu);
  FreshContext context_;
};

TEST_F(LateErrors, EveryWaitAndReadReportsOnce) {
  const std::vector<std::function<void(const Array&)>> ways = {
      [](const Array& y) { y.to_vector(); },
      [](const Array& y) { y.to(Device{}); },
      [](const Array& y) { transfer(y, Array::pinned(y.descriptor())); },
      [](const Array& y) { freeze(y); },
      [&](const Array&) { context_.synchronize(); },
      [&](const Array&) { stream_.synchronize(); },
      [&](const Array&) { stream_.record().synchronize(); },
      [&](const Array&) { Stream().wait(stream_); },
      [&](const Array&) {
        const Event event = stream_.record();
        wait_outside();
        event.is_reached();
      },
      [&](const Array&) {
        const Stream other = Stream::create(kGpu);
        other.wait(stream_);
        other.synchronize();
      }};
  for (const auto& way : ways) {
    EXPECT_TRUE(reports([&] { way(bad_call()); })) << &way - ways.data();
    EXPECT_NO_THROW(context_.synchronize());
  }
}

TEST_F(LateErrors, TheNextCallReportsAndDoesNothing) {
  bad_call();
  wait_outside();
  EXPECT_TRUE(fails([&] { exp(out_, into(out_)); }, ErrorCode::invalid_argument,
                    {"embedding: indices holds 9", "an earlier call"}));
  EXPECT_TRUE(holds(out_, {0, 0}));
}

TEST_F(LateErrors, TuningAnotherCallDoesNotSwallowTheReport) {
  FreshContext tuning({.tune = true});
  EXPECT_TRUE(reports([&] {
    bad_call();
    matmul(table_, table_.transpose());
    tuning.synchronize();
  }));
}

TEST_F(LateErrors, AnEngineReportsAtTheReadAndAtItsNextRun) {
  const Graph graph{.inputs = {{"table"}, {"at", DType::i64}}, .body = [](const NamedArrays& a) {
                      return std::vector{softmax(embedding(a.at("table"), a.at("at")))};
                    }};
  for (const bool cuda_graph : {false, true}) {
    Engine engine(graph, {.device = kGpu}, {.cuda_graph = cuda_graph});
    const auto run = [&](const Array& at) {
      const Array inputs[] = {table_, at};
      Array out = out_;
      engine.run(inputs, {&out, 1});
      return out;
    };
    for (int i = 0; i < 3; ++i) run(good_);
    EXPECT_TRUE(reports([&] { run(bad_).to_vector(); }));
    run(bad_);
    wait_outside();
    EXPECT_TRUE(reports([&] { run(good_); }));
    EXPECT_TRUE(is_close(run(good_), softmax(iota({1, 2}))));
  }
}

TEST_F(LateErrors, AReaderOnAnotherThreadIsToldAndSoIsTheCaller) {
  const Array borrowed = Array::borrow(out_.mutable_data(), out_.descriptor(), kGpu);
  for (const Output& out : {Output(), into(out_), into(borrowed)}) {
    const Array y = bad_call(out);
    wait_outside();
    on_another_thread([&] {
      EXPECT_TRUE(reports([&] { y.to_vector(); }));
      EXPECT_NO_THROW(y.to_vector());
    });
    EXPECT_TRUE(reports([&] { neg(table_); }));
    EXPECT_NO_THROW(context_.synchronize());
  }
}

TEST_F(LateErrors, AThreadThatSharesOnlyInputsIsNotTold) {
  bad_call();
  wait_outside();
  on_another_thread([&] { EXPECT_EQ(embedding(table_, good_).to_vector(), Floats({2, 3})); });
  EXPECT_TRUE(reports([&] { context_.synchronize(); }));
}

TEST_F(LateErrors, AReportOutlivesItsContextAndThread) {
  on_another_thread([&] { bad_call(); });
  wait_outside();
  EXPECT_TRUE(reports([&] { neg(table_); }));
  EXPECT_NO_THROW(context_.synchronize());
}

TEST(LateErrorsDeathTest, AReportThatNobodyTookIsPrintedAtExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    embedding(iota({3, 2}).to(kGpu),
              Array::from_values({1}, std::vector<std::int64_t>{9}).to(kGpu));
    wait_outside();
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "warning: embedding: indices holds 9");
}

}  // namespace
}  // namespace opweave::testing
