// What a warm call costs apart from its kernel, and what each of the planner's actions costs.

#include <benchmark/benchmark.h>

#include "opweave/extend/fields.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/invoke.hpp"
#include "opweave/opweave.hpp"

namespace opweave {
namespace {

/// An operator with the signature of add, whose kernel does nothing.
const OpDef& register_empty_operator() {
  register_operator({
      .name = "nothing",
      .summary = "Does nothing.",
      .inputs = {{"a"}, {"b"}},
      .outputs = {{"out"}},
      .options = no_options(),
      .infer = [](const Problem& p) -> Specs {
        return {Spec{p.input(0).dtype(), p.input(0).shape()}};
      },
  });
  const auto plan = [](const Problem& problem, const std::string&) {
    Plan result(problem);
    result.run = [](const Arguments&) {};
    return result;
  };
  register_kernel({.name = "empty", .op = "nothing", .plan = plan});
  return find_operator("nothing");
}

Array zeros(const Shape& shape) { return Array::zeros({DType::f32, shape}); }

void empty_kernel(benchmark::State& state) {
  static const OpDef& op = register_empty_operator();
  const Shape shape = {1, 4, 2, 2};
  const std::array inputs = {zeros(shape), zeros(shape)};
  const Output output = into(zeros(shape));
  for ([[maybe_unused]] auto iteration : state) {
    Array result;
    invoke({op, inputs, NoOptions{}, {&output, 1}}, {&result, 1});
  }
}
// With two threads, each has its own context and both hit one entry of the plan cache.
BENCHMARK(empty_kernel)->Name("dispatch/empty_kernel")->Threads(1)->Threads(2);

/// Adds two arrays, with a destination that leads to `action`.
void add_with(benchmark::State& state, Action action) {
  const std::int64_t size = state.range();
  const Array buffer = zeros({size + 16});
  const Array a = buffer.slice(0, {0, size});
  const Array b = zeros({size});
  const Output out = action == Action::direct      ? into(zeros({size}))
                     : action == Action::in_place  ? into(a)
                     : action == Action::copy_back ? into(buffer.slice(0, {8, size + 8}))
                                                   : add_to(a);
  if (explain([&] { add(a, b, out); }).outputs[0].action != action)
    state.SkipWithError("another action");
  for ([[maybe_unused]] auto iteration : state) add(a, b, out);
  state.SetItemsProcessed(state.iterations() * size);
}

void sizes(benchmark::Benchmark* entry) { entry->Arg(16)->Arg(1 << 20)->UseRealTime(); }

BENCHMARK_CAPTURE(add_with, direct, Action::direct)->Apply(sizes);
BENCHMARK_CAPTURE(add_with, in_place, Action::in_place)->Apply(sizes);
BENCHMARK_CAPTURE(add_with, copy_back, Action::copy_back)->Apply(sizes);
BENCHMARK_CAPTURE(add_with, add_back, Action::add_back)->Apply(sizes);

}  // namespace
}  // namespace opweave
