#include "support/coverage.hpp"

#include <algorithm>

#include "opweave/invoke.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::testing {
namespace {

/// The problem of `copy` that packs an input for a plan.
Problem packing(const Problem& parent, const Problem::Input& from, const Descriptor& to) {
  Problem problem;
  problem.op = &find_operator("copy");
  problem.settings.assign(*problem.op, CopyOptions{to.dtype()});
  problem.inputs = {from};
  problem.outputs = {{.destination = to, .spec = Spec{to.dtype(), to.shape()}}};
  problem.device = parent.device;
  problem.planning = parent.planning;
  return problem;
}

const Kernel* first_to_write(const Problem& copy, const Descriptor& layout) {
  for (const Kernel* kernel : kernels_of("copy")) {
    try {
      if (kernel->device == copy.device.type &&
          kernel->plan(copy, "").outputs[0].descriptor.matches(layout))
        return kernel;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
    }
  }
  fail(ErrorCode::internal, "no kernel writes ", layout);
}

}  // namespace

void Coverage::note_run(const Problem& problem, const Route& route) {
  kernels_that_ran_.insert(route.candidate.kernel);
  ran_.emplace(problem.op->name, to_string(route.candidate));
  // No case can ask for an opaque layout, so the kernels that write one run only as conversions.
  const auto has_run = [&](const Kernel* kernel) { return kernels_that_ran_.contains(kernel); };
  for (int i = 0; i < std::ssize(route.staging); ++i) {
    const Descriptor& packed = route.plan.inputs[i];
    if (!route.staging[i] || !packed.is_opaque() ||
        std::ranges::all_of(kernels_of("copy"), has_run))
      continue;
    const Problem copy = packing(problem, problem.inputs[i], packed);
    const Kernel* const packer = first_to_write(copy, packed);
    kernels_that_ran_.insert(packer);
    ran_.emplace("copy", packer->name);
  }
}

void Coverage::note_declined(const OpDef& op, const std::string& candidate,
                             const std::string& error) {
  // The error has a line for each candidate, of which the policy excluded all but this one.
  bool& lacks_instruction = declined_[{op.name, candidate}];
  lacks_instruction = lacks_instruction || error.find("on this processor") != std::string::npos;
}

std::vector<Coverage::Gap> Coverage::gaps(DeviceType device) const {
  std::vector<Gap> gaps;
  for (const auto& [name, lacks_instruction] : declined_) {
    if (!ran_.contains(name))
      gaps.push_back({text(name.second, " of ", name.first), lacks_instruction});
  }
  for (const OpDef* op : operators()) {
    for (const Kernel* kernel : kernels_of(op->name)) {
      const bool was_offered = std::ranges::any_of(declined_, [&](const auto& entry) {
        const auto& [op_name, candidate] = entry.first;
        return op_name == op->name && candidate.substr(0, candidate.find('/')) == kernel->name;
      });
      if (kernel->device == device && !kernels_that_ran_.contains(kernel) && !was_offered)
        gaps.push_back({text(kernel->name, " of ", op->name)});
    }
  }
  return gaps;
}

Coverage& coverage() {
  static Coverage only;
  return only;
}

}  // namespace opweave::testing
