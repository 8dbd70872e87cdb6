// Replaces operator new, so it is left out of builds with sanitizers.

#include <unistd.h>

#include <cstdlib>

#include "handles.hpp"
#include "opweave/engine.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/conv.hpp"
#include "opweave/ops/elementwise.hpp"

namespace {

thread_local int news = 0;

}  // namespace

void* operator new(std::size_t size) {
  ++news;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}

namespace opweave::testing {
namespace {

int news_in_second_run(const std::function<void()>& body) {
  body();
  const int before = news;
  body();
  return news - before;
}

TEST(CWarmCalls, OnlyANewResultAllocates) {
  const CArray x = to_c(iota({2, 2}));
  const CArray row = to_c(iota({2}));
  const CCall call = call_of(cut_operator(), {});
  const CContext context = new_context();
  const auto run = [&](const ow_array* destination) {
    ok(ow_call_clear(call));
    ok(ow_set_real(ow_call_options(call), "factor", news));
    ok(ow_call_set_input(call, 0, x));
    ok(ow_call_set_output(call, 0, OW_SKIP, nullptr));
    ok(ow_call_set_output(call, 1, OW_WRITE, destination));
    ok(ow_call_run(call, context));
  };
  EXPECT_EQ(news_in_second_run([&] { run(row); }), 0);
  EXPECT_GT(news_in_second_run([&] { run(nullptr); }), 0);
}

TEST(CWarmCalls, WrappingInferringAndRunningOnTheCallersPointersAllocatesNothing) {
  Floats memory = counting(256, 1);
  const CCall call = call_of("sum", {});
  const CContext context = new_context();
  // Each call has other addresses, and the calls alternate between two shapes.
  float* next = memory.data();
  const auto run = [&](Shape shape) {
    ok(ow_call_clear(call));
    ok(ow_fields_reset(ow_call_options(call)));
    ok(ow_set_int(ow_call_options(call), "axes", 1));
    const DLTensor x = tensor_over(next, shape);
    ok(ow_call_set_input_tensor(call, 0, &x));
    const char* dtype = nullptr;
    std::int32_t rank = 0;
    const std::int64_t* sizes = nullptr;
    ok(ow_call_infer(call, 0, &dtype, &rank, &sizes));
    Shape inferred(std::span(sizes, rank));
    const DLTensor y = tensor_over(next + 16, inferred);
    ok(ow_call_set_output_tensor(call, 0, OW_WRITE, &y));
    ok(ow_call_run(call, context));
    next += 32;
  };
  const auto run_both = [&] {
    run({2, 3});
    run({4, 2});
  };
  EXPECT_EQ(news_in_second_run(run_both), 0);
  EXPECT_EQ(memory[96 + 16], 97 + 98);
}

// oneDNN allocates a little in each execution, whoever calls it.
TEST(CWarmCalls, AConvolutionWithAnEpilogueAllocatesNoMoreThanInCpp) {
  const Array x = iota({1, 8, 4, 4});
  const Array weights = iota({8, 8, 1, 1});
  const CCall call = call_of("conv", {x, weights});
  ok(ow_call_add_epilogue(call, "add", to_c(x)));
  ok(ow_call_set_output(call, 0, OW_ACCUMULATE, to_c(x)));
  const int in_c = news_in_second_run([&] { ok(ow_call_run(call, nullptr)); });
  EXPECT_EQ(in_c,
            news_in_second_run([&] { conv(x, weights, {}, {}, add_to(x), Epilogue().add(x)); }));
}

TEST(CWarmCalls, AnEngineAllocatesNothingForADestination) {
  const auto file = std::filesystem::temp_directory_path() / text("opweave warm ", getpid());
  const auto body = [](const NamedArrays& a) { return std::vector{mul(a.at("x"), a.at("x"))}; };
  Engine({.inputs = {{"x", DType::f32, {{2, 2}}}}, .body = body}).save(file);
  CEngine engine;
  ok(ow_engine_load(file.c_str(), nullptr, nullptr, engine.place()));
  std::filesystem::remove(file);
  const CArray x = to_c(iota({2, 2}));
  const CArray y = to_c(iota({2, 2}));
  const auto run = [&] {
    ok(ow_engine_clear(engine));
    ok(ow_engine_set_input(engine, 0, x));
    ok(ow_engine_set_output(engine, 0, y));
    ok(ow_engine_run(engine, nullptr));
  };
  EXPECT_EQ(news_in_second_run(run), 0);

  Floats memory(64);
  Shape shape = {2, 2};
  float* next = memory.data();
  const auto run_on_pointers = [&] {
    const DLTensor input = tensor_over(next, shape);
    const DLTensor output = tensor_over(next + 16, shape);
    ok(ow_engine_set_input_tensor(engine, 0, &input));
    ok(ow_engine_set_output_tensor(engine, 0, OW_WRITE, &output));
    ok(ow_engine_run(engine, nullptr));
    next += 32;
  };
  EXPECT_EQ(news_in_second_run(run_on_pointers), 0);
}

}  // namespace
}  // namespace opweave::testing
