#include "fakes.hpp"

#include <thread>

#include "ops/define.hpp"
#include "plan/cache/plan_cache.hpp"
#include "plan/tuning/tuner.hpp"

namespace opweave::testing {
namespace {

std::array<FakeKernel*, 4> behaviours;
thread_local double fake_time = 0;

Plan plan_fake(const Problem& problem, FakeKernel& kernel) {
  ++kernel.builds;
  if (kernel.on_build) kernel.on_build(problem);
  const Shape& shape = problem.result().shape;
  const std::int64_t step = kernel.reorders ? -1 : 1;
  Plan plan(problem);
  plan.inputs[0] = Descriptor::strided(DType::f32, shape, {step});
  plan.outputs[0].descriptor = {DType::f32, shape};
  plan.workspace = kernel.workspace;
  plan.deterministic = kernel.deterministic;
  plan.precision = kernel.precision;
  plan.run = [&kernel, step, size = shape[0]](const Arguments& arguments) {
    ++kernel.runs;
    fake_time += kernel.seconds;
    for (std::int64_t i = 0; i < size; ++i) {
      arguments.output<float>()[i] = (2 * arguments.input<float>(0)[i * step]) + kernel.error;
      if (i == 0 && kernel.on_run) kernel.on_run(arguments);
    }
  };
  return plan;
}

void register_fakes() {
  register_operator(
      {"twice", "2x.", {{"x"}}, {{"out"}}, no_options(), [](const Problem& p) -> Specs {
         return {spec_of(p.input(0))};
       }});
  const char* const names[] = {"fake.a", "fake.b", "fake.c", "reference.twice"};
  for (int i = 3; i >= 0; --i) {
    register_kernel({.name = names[i],
                     .op = "twice",
                     .plan = [i](const Problem& problem,
                                 const std::string&) { return plan_fake(problem, *behaviours[i]); },
                     .is_reference = i == 3});
  }
}

}  // namespace

FakeOperator::FakeOperator() {
  static std::once_flag once;
  std::call_once(once, register_fakes);
  behaviours = {&a, &b, &c, &reference};
  plan_cache::clear();
  use_fake_clock();
}

FakeOperator::~FakeOperator() { plan_cache::clear(); }

void FakeOperator::use_fake_clock() {
  tuning_clock = [] { return fake_time; };
}

void FakeOperator::spend(double seconds) { fake_time += seconds; }

Array FakeOperator::twice(const Array& x, const Output& out) {
  return call<"twice">({x}, NoOptions{}, out);
}

std::string FakeOperator::chosen(const Array& x) {
  return explain([&] { twice(x); }).kernel;
}

void FakeOperator::await_waiters(std::int64_t count) {
  while (PlanCache::shared().waiting() < count) std::this_thread::yield();
}

}  // namespace opweave::testing
