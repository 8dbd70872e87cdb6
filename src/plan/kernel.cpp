// Helpers for kernels, and the registry of kernels.

#include "opweave/extend/kernel.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "core/system/fork_safety.hpp"
#include "opweave/caches.hpp"
#include "opweave/invoke.hpp"
#include "plan/backends.hpp"

namespace opweave {
namespace {

struct Registry {
  Registry() { append(builtin_kernels()); }

  void append(std::vector<Kernel> kernels) {
    for (Kernel& kernel : kernels) by_operator[kernel.op].push_back(std::move(kernel));
  }

  /// Never destroyed, so that operators work in other static destructors.
  static Registry& get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  ForkSafeMutex mutex;
  std::map<std::string, std::list<Kernel>, std::less<>> by_operator;
};

/// Wraps a function in a ForkPermit. Planning runs under a ForkHold, but a kernel that the
/// application registered may wait for anything.
template <class Result, class... Parameters>
void permit_forks_in(std::function<Result(Parameters...)>& function) {
  if (!function) return;
  function = [own = std::move(function)](Parameters... arguments) {
    const ForkPermit permit;
    return own(std::forward<Parameters>(arguments)...);
  };
}

}  // namespace

Plan::Plan(const Problem& problem) : outputs(problem.outputs.size()) {
  inputs.reserve(problem.inputs.size());
  for (const Problem::Input& input : problem.inputs) inputs.push_back(input.descriptor);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!problem.wants(i)) continue;
    const Spec& result = problem.result(i);
    outputs[i].descriptor =
        problem.destination(i) ? problem.destination(i) : Descriptor(result.dtype, result.shape);
  }
}

Descriptor result_like(const Problem& problem, int output, const Descriptor& model) {
  const auto& [dtype, shape] = problem.result(output);
  const bool may_be_blocked = problem.destination(output) || problem.policy().allow_opaque;
  return may_be_blocked ? model.like(dtype, shape) : model.strided_like(dtype, shape);
}

void register_kernel(Kernel kernel) {
  find_operator(kernel.op);
  if (kernel.name.empty() || !kernel.plan) {
    fail(ErrorCode::invalid_argument, "register_kernel: a kernel needs a name and a plan function");
  }
  permit_forks_in(kernel.plan);
  permit_forks_in(kernel.variants);
  permit_forks_in(kernel.restore);
  Registry& registry = Registry::get();
  {
    const std::scoped_lock lock(registry.mutex);
    std::list<Kernel>& kernels = registry.by_operator[kernel.op];
    if (std::ranges::count(kernels, kernel.name, &Kernel::name) > 0) {
      fail(ErrorCode::invalid_argument, "register_kernel: ", kernel.op, " already has a kernel '",
           kernel.name, "'");
    }
    kernels.push_front(std::move(kernel));
  }
  plan_cache::clear();
}

void add_backend_kernels(std::vector<Kernel> kernels) {
  Registry& registry = Registry::get();
  const std::scoped_lock lock(registry.mutex);
  registry.append(std::move(kernels));
}

std::vector<const Kernel*> kernels_of(std::string_view op) {
  Registry& registry = Registry::get();
  const std::scoped_lock lock(registry.mutex);
  std::vector<const Kernel*> result;
  if (const auto place = registry.by_operator.find(op); place != registry.by_operator.end()) {
    result.reserve(place->second.size());
    for (const Kernel& kernel : place->second) result.push_back(&kernel);
  }
  return result;
}

}  // namespace opweave
