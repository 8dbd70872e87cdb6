#include "runtime/call/frame.hpp"

#include <algorithm>

#include "core/checked.hpp"

namespace opweave {
namespace {

Region region_of(const Array* array) {
  return array == nullptr ? Region{} : Region{array->data(), &array->descriptor()};
}

/// Checks that every operand is on the same device as the first.
class DeviceCheck {
 public:
  DeviceCheck(Problem& problem, Device without_operands) : problem_(problem) {
    problem.device = without_operands;
  }

  template <class Name>
  void add(const Array& array, const Name& name) {
    if (!std::exchange(seen_, true)) problem_.device = array.device();
    if (array.device() != problem_.device) {
      fail(ErrorCode::device, problem_.op->name, ": ", name(), " is on ", array.device(),
           ", expected ", problem_.device, " like the operands before it");
    }
  }

 private:
  Problem& problem_;
  bool seen_ = false;
};

void gather_inputs(const Call& call, Frame& frame) {
  const std::vector<InputDef>& defs = call.op.inputs;
  const bool variadic = !defs.empty() && defs.back().arity == Arity::many;
  if (call.inputs.size() > defs.size() && !variadic) {
    fail(ErrorCode::invalid_argument, call.op.name, ": got ", call.inputs.size(),
         " inputs, expected at most ", defs.size());
  }
  frame.inputs.clear();
  for (std::size_t i = 0; i < std::max(call.inputs.size(), defs.size()); ++i) {
    const bool present = i < call.inputs.size() && call.inputs[i];
    if (!present && defs[std::min(i, defs.size() - 1)].arity != Arity::optional) {
      frame.problem.epilogue = {};
      fail(ErrorCode::invalid_argument, call.op.name, ": ",
           frame.problem.input_name(static_cast<int>(i)), " is missing, expected an array");
    }
    // These lists are filled in place. Copying in a struct that was just written field by field
    // stalls the processor for a tenth of a small call.
    frame.inputs.emplace_back().array = present ? &call.inputs[i] : nullptr;
  }
  // Most calls have no epilogue, and need not copy an empty one.
  if (call.epilogue != nullptr || !frame.problem.epilogue.empty())
    frame.problem.epilogue = call.epilogue_program();
  for (const Array& operand : call.epilogue_operands())
    frame.inputs.emplace_back().array = &operand;
}

void gather_outputs(const Call& call, Frame& frame) {
  const std::vector<OutputDef>& defs = call.op.outputs;
  if (call.outputs.size() > defs.size() && defs.back().arity != Arity::many) {
    fail(ErrorCode::invalid_argument, call.op.name, ": got ", call.outputs.size(),
         " outputs, expected ", defs.size());
  }
  frame.outputs.clear();
  for (const Output& output : call.outputs) {
    const OutputDef& def = defs[std::min(frame.outputs.size(), defs.size() - 1)];
    if (output.request > Request::skip) {
      fail(ErrorCode::invalid_argument, call.op.name, ": got request number ",
           static_cast<int>(output.request), ", expected write, accumulate or skip");
    }
    const bool skipped = output.request == Request::skip;
    const Array* destination = output.destination ? &output.destination
                               : def.updates      ? frame.inputs[*def.updates].array
                                                  : nullptr;
    Frame::Result& result = frame.outputs.emplace_back();
    result.destination = skipped ? nullptr : destination;
    result.skipped = skipped;
  }
  while (frame.outputs.size() < defs.size() && defs[frame.outputs.size()].saved) {
    frame.outputs.push_back({nullptr, true});
  }
}

/// Assigning a descriptor that is already there costs no reference counting.
void assign(Descriptor& place, const Array* array) {
  if (array != nullptr) {
    place = array->descriptor();
  } else {
    place = {};
  }
}

}  // namespace

[[gnu::hot]] void Frame::describe(const Call& call,
                                  const std::shared_ptr<const PlanningPolicy>& policy,
                                  Device device) {
  const OpDef& op = call.op;
  problem.op = &op;
  problem.planning = policy;
  problem.settings.assign(op, call.options);
  op.options.hide_run_time_fields(problem.settings.data());
  if (op.check_run_time) op.check_run_time(call.options);
  gather_inputs(call, *this);
  gather_outputs(call, *this);

  DeviceCheck devices(problem, device);
  problem.inputs.resize(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Array* array = inputs[i].array;
    Problem::Input& input = problem.inputs[i];
    assign(input.descriptor, array);
    input.alignment = array != nullptr ? alignment_of(array->data()) : kMaxAlignment;
    input.frozen = array != nullptr && array->is_frozen();
    if (array != nullptr) devices.add(*array, [&] { return problem.input_name(i); });
  }

  problem.outputs.resize(outputs.size());
  output_regions.clear();
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Array* array = outputs[i].destination;
    Problem::Result& output = problem.outputs[i];
    assign(output.destination, array);
    output.alignment = array != nullptr ? alignment_of(array->data()) : kMaxAlignment;
    output.spec.reset();
    output.compact = false;
    // Without a destination there is nothing to add to, so `accumulate` becomes `write`.
    output.request = outputs[i].skipped ? Request::skip
                     : array != nullptr && call.outputs[i].request == Request::accumulate
                         ? Request::accumulate
                         : Request::write;
    output_regions.push_back(region_of(array));
    if (array == nullptr) continue;
    devices.add(*array, [&] { return problem.output_name(i); });
    if (array->is_read_only()) check_writable(names_in(problem), i, *array);
  }
  if (outputs.size() > 1) check_apart(names_in(problem), output_regions, output_index);
}

[[gnu::hot]] void Frame::decide() {
  const Route& chosen = route();
  std::int64_t workspace = chosen.plan.workspace;
  std::int64_t temporaries = 0;
  const auto reserve = [&](const Descriptor& descriptor) {
    const std::int64_t handle = temporaries - descriptor.extent().begin;
    temporaries = checked_add(temporaries, round_up(descriptor.extent().size(), kStorageAlignment));
    return handle;
  };
  const auto share_workspace = [&](const std::optional<Plan>& conversion) {
    if (conversion) workspace = std::max(workspace, conversion->workspace);
  };

  input_regions.clear();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    Input& input = inputs[i];
    input.staging = plan_input(problem, chosen, i);
    input_regions.push_back(input.staging == Staging::none ? region_of(input.array) : Region{});
    if (input.staging == Staging::reorder) input.scratch_offset = reserve(chosen.plan.inputs[i]);
    share_workspace(chosen.staging[i]);
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    Result& output = outputs[i];
    output.decision = plan_output(problem, chosen, i, output_regions[i], input_regions);
    if (!output.decision.needs_temporary()) continue;
    output.scratch_offset = reserve(chosen.plan.outputs[i].descriptor);
    share_workspace(chosen.deliveries[i].commit);
  }
  workspace_offset = temporaries;
  scratch_bytes = checked_add(temporaries, workspace);
}

}  // namespace opweave
