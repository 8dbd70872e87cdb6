// Replaces operator new, so it is left out of builds with sanitizers.

#include <cstdlib>

#include "handles.hpp"
#include "opweave/ops/conv.hpp"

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

}  // namespace
}  // namespace opweave::testing
