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
}

}  // namespace
}  // namespace opweave::testing
