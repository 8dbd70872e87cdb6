// An entry for each case in tests/cases that is marked as a benchmark, in GFLOP/s or GB/s.

#include <benchmark/benchmark.h>

#include <algorithm>

#include "opweave/extend/text.hpp"
#include "support/cases.hpp"

namespace opweave {
namespace {

/// Images are channels-last and weights are frozen, as in a model that has been set up for speed.
void prepare(testing::Instance& instance) {
  const auto& defs = instance.op->inputs;
  for (std::size_t i = 0; i < instance.inputs.size(); ++i) {
    Array& input = instance.inputs[i];
    const std::string& name = defs[std::min(i, defs.size() - 1)].name;
    if (input && name == "weights" && instance.op->takes_epilogue && instance.op->flops) {
      input = freeze(input);
    } else if (input && input.rank() == 4 && name != "weights" &&
               !instance.op->name.starts_with("attention")) {
      input = input.to_layout("channels_last");
    }
  }
}

double bytes_of(const std::vector<Array>& arrays) {
  double bytes = 0;
  for (const Array& array : arrays)
    bytes += array ? static_cast<double>(array.size() * size_of(array.dtype())) : 0;
  return bytes;
}

void run_case(benchmark::State& state, const testing::Case& c) {
  testing::Instance instance = c.instance(c.dtypes.front());
  prepare(instance);
  std::vector<Array> results = instance.results();
  std::vector<Output> outputs(results.size());
  std::ranges::transform(results, outputs.begin(), into);
  const Call call = instance.call(outputs);
  const Explanation explanation = explain(call);
  for ([[maybe_unused]] auto iteration : state) invoke(call, results);

  const bool computes = explanation.flops > 0;
  const double work = computes ? explanation.flops : bytes_of(instance.inputs) + bytes_of(results);
  state.counters[computes ? "GFLOP" : "GB"] = {1e-9 * work,
                                               benchmark::Counter::kIsIterationInvariantRate};
  state.SetLabel(explanation.kernel);
}

[[maybe_unused]] const bool kRegistered = [] {
  for (const testing::Case& c : testing::all_cases()) {
    if (!c.benchmark) continue;
    benchmark::RegisterBenchmark(text("op/", c.op->name, "/", c.name), run_case, std::cref(c))
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
  return true;
}();

}  // namespace
}  // namespace opweave
