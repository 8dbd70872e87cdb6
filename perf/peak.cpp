// The machine's limits, which races measure in each round: f32 arithmetic with nothing to load or
// store, and reading memory with nothing to compute.

#include <benchmark/benchmark.h>

#include <cstdint>

#include "opweave/array.hpp"
#include "opweave/ops/movement.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "perf/peak.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opweave::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Gives the count of operations. Twelve chains keep two pipes of any usual latency full.
double multiply_and_add(float& seed) {
  constexpr int kChains = 12;
  constexpr int kSteps = 10000;
  const hn::ScalableTag<float> floats;
  const auto factor = hn::Set(floats, seed);
  hn::Vec<decltype(floats)> sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(floats, static_cast<float>(i));
  for (int step = 0; step < kSteps; ++step) {
    HWY_UNROLL(12)
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  auto total = hn::Zero(floats);
  HWY_UNROLL(12)
  for (const auto& sum : sums) total += sum;
  seed = hn::ReduceSum(floats, total);
  return 2.0 * kChains * kSteps * static_cast<double>(hn::Lanes(floats));
}

float add_up(const float* values, std::int64_t count) {
  constexpr std::int64_t kLine = 16;
  constexpr std::int64_t kAhead = 1024;
  const hn::CappedTag<float, kLine> floats;
  auto sum = hn::Zero(floats);
  for (std::int64_t i = 0; i < count; i += kLine) {
    __builtin_prefetch(values + i + kAhead, 0, 2);
    sum += hn::LoadU(floats, values + i);
  }
  return hn::ReduceSum(floats, sum);
}

}  // namespace
}  // namespace opweave::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave {

HWY_EXPORT(multiply_and_add);
HWY_EXPORT(add_up);

namespace {

void peak(benchmark::State& state) {
  double operations = 0;
  for ([[maybe_unused]] auto iteration : state) {
    float seed = 0.5F;
    operations += HWY_DYNAMIC_DISPATCH(multiply_and_add)(seed);
    benchmark::DoNotOptimize(seed);
  }
  state.counters["GFLOP"] = {1e-9 * operations, benchmark::Counter::kIsRate};
}
BENCHMARK(peak)->Name("peak/f32")->Threads(1)->Threads(2)->UseRealTime();

/// Each thread reads an array far larger than the caches. It is frozen, so that it lies on huge
/// pages as weights do.
void memory(benchmark::State& state) {
  constexpr std::int64_t kCount = std::int64_t{1} << 27;
  const Array values = freeze(fill({.shape = {1}, .value = 1}).broadcast_to({kCount}));
  const auto* const data = reinterpret_cast<const float*>(values.data());
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(HWY_DYNAMIC_DISPATCH(add_up)(data, kCount));
  const auto bytes = static_cast<double>(state.iterations() * values.descriptor().extent().size());
  state.counters["GB"] = {1e-9 * bytes, benchmark::Counter::kIsRate};
}
BENCHMARK(memory)->Name("peak/memory")->Iterations(8)->Threads(1)->Threads(2)->UseRealTime();

}  // namespace
}  // namespace opweave
#endif
