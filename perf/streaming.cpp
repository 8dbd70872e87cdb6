// Kernels that memory bounds, on arrays far larger than the caches. Each takes turns with a plain
// copy of as many bytes, and reports its share of that copy's bandwidth.

#include <benchmark/benchmark.h>

#include <chrono>

#include "opweave/opweave.hpp"

namespace opweave {
namespace {

Shape shape() { return {32, 256, 56, 56}; }

template <class Call>
double seconds_of(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Array filled(const char* layout) {
  Array array = Array::empty({DType::f32, shape(), layout});
  return fill({shape(), DType::f32, 0.5}, into(array));
}

using Call = void (*)(const Array& x, const Output& out);

void stream(benchmark::State& state, const char* from, const char* to, Call call) {
  const Array x = filled(from);
  const Array y = filled(to);
  const Array alike(y.storage(), x.descriptor());
  double copying = 0;
  double own = 0;
  for ([[maybe_unused]] auto iteration : state) {
    copying += seconds_of([&] { copy(x, {}, into(alike)); });
    const double seconds = seconds_of([&] { call(x, into(y)); });
    own += seconds;
    state.SetIterationTime(seconds);
  }
  state.counters["of_a_copy"] = copying / own;
  state.SetBytesProcessed(state.iterations() * 2 * x.descriptor().extent().size());
}

[[maybe_unused]] const bool kRegistered = [] {
  const auto add = [](const std::string& name, const char* from, const char* to, Call call) {
    benchmark::RegisterBenchmark("streaming/" + name, stream, from, to, call)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  };
  const Call convert = [](const Array& x, const Output& out) { copy(x, {}, out); };
  add("nchw_to_nhwc", "nchw", "nhwc", convert);
  add("nhwc_to_nchw", "nhwc", "nchw", convert);
  add("nchw_to_blocked", "nchw", "nChw16c", convert);
  add("relu", "nhwc", "nhwc", [](const Array& x, const Output& out) { relu(x, out); });
  add("gelu", "nhwc", "nhwc", [](const Array& x, const Output& out) { gelu(x, {}, out); });
  add("softmax", "nhwc", "nhwc", [](const Array& x, const Output& out) { softmax(x, {1}, out); });
  add("layer_norm", "nchw", "nchw",
      [](const Array& x, const Output& out) { layer_norm(x, {}, {}, {2}, out); });
  add("group_norm", "nchw", "nchw",
      [](const Array& x, const Output& out) { group_norm(x, {}, {}, {32}, out); });
  return true;
}();

}  // namespace
}  // namespace opweave
