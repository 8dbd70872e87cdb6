#include "runtime/call/execute.hpp"

#include <algorithm>

#include "core/driver.hpp"
#include "core/layout/zeroing.hpp"
#include "runtime/call/bind.hpp"

namespace opweave {
namespace {

class ScratchLease {
 public:
  ScratchLease(Memory& memory, std::int64_t bytes, const Queue* queue) : memory_(memory) {
    if (bytes > 0) storage_ = memory.take_scratch(bytes, stream_of(queue));
  }
  ScratchLease(const ScratchLease&) = delete;
  ScratchLease& operator=(const ScratchLease&) = delete;
  ~ScratchLease() {
    if (storage_) memory_.give_back(std::move(storage_));
  }

  std::byte* at(std::int64_t offset) const { return storage_ ? storage_.data() + offset : nullptr; }

 private:
  Memory& memory_;
  Storage storage_;
};

void keep_for_graph(const Frame& frame, std::shared_ptr<const void> object) {
  driver_of(frame.queue->stream)->keep_for_graph(std::move(object));
}

/// Work on a device goes on after the call returns, so this keeps what it uses alive for as long.
void note_uses(ContextState& context, const Frame& frame, std::span<const Array> results) {
  const Stream& stream = frame.queue->stream;
  for (const Frame::Input& input : frame.inputs) {
    if (input.array != nullptr) input.array->storage().note_use(stream);
  }
  for (const Array& result : results) {
    if (result) result.storage().note_use(stream);
  }
  if (!frame.capturing) return;
  keep_for_graph(frame, frame.binding);
  keep_for_graph(frame, context.queues.of(stream.device()));
}

/// Reorders or packs an input if the plan needs that, and gives the address at which the kernel
/// reads it.
const void* stage(ContextState& context, Frame& frame, int i, const ScratchLease& scratch) {
  Frame::Input& input = frame.inputs[i];
  const std::optional<Plan>& conversion = frame.route().staging[i];
  if (!conversion) return input.array == nullptr ? nullptr : input.array->data();
  const auto convert_into = [&](void* to) {
    run_conversion(*conversion, input.array->data(), to, scratch.at(frame.workspace_offset),
                   frame.binding->staging_states[i], frame.queue);
  };
  if (input.staging == Staging::reorder) {
    convert_into(scratch.at(input.scratch_offset));
    ++context.stats.reorders;
    return scratch.at(input.scratch_offset);
  }
  const Descriptor& wanted = frame.route().plan.inputs[i];
  input.packed = context.packed.find(*input.array, wanted);
  if (!input.packed) {
    const Array packed(context.memory.allocate_shared(wanted.extent().size(), frame.problem.device),
                       wanted, -wanted.extent().begin);
    convert_into(packed.mutable_data());
    if (frame.capturing) {
      // The packed copy is filled only when the captured graph runs, so it must not be cached for
      // other calls.
      keep_for_graph(frame, std::make_shared<Array>(packed));
      ++context.stats.reorders;
      return packed.data();
    }
    // Other streams will read the packed copy, so it must be complete before it is cached.
    if (frame.queue != nullptr) driver_of(frame.queue->stream)->synchronize();
    input.packed = context.packed.insert(*input.array, packed);
    ++context.stats.weight_packs;
  }
  if (frame.queue != nullptr) input.packed->packed.storage().note_use(frame.queue->stream);
  if (frame.capturing) keep_for_graph(frame, input.packed);
  return input.packed->packed.data();
}

/// The address at which the kernel writes an output.
void* target(const Frame& frame, int i, std::span<Array> results, const ScratchLease& scratch) {
  const Frame::Result& output = frame.outputs[i];
  if (output.decision.action == Action::nothing) return nullptr;
  if (!output.decision.needs_temporary()) return results[i].mutable_data();
  std::byte* temporary = scratch.at(output.scratch_offset);
  if (const Plan::Result& written = frame.route().plan.outputs[i]; written.accumulates) {
    zero_extent(written.descriptor, temporary, stream_of(frame.queue));
  }
  return temporary;
}

void count(Stats& stats, Action action) {
  switch (action) {
    case Action::nothing: break;
    case Action::direct: ++stats.direct; break;
    case Action::in_place: ++stats.in_place; break;
    case Action::copy_back: ++stats.copy_back; break;
    case Action::add_back: ++stats.add_back; break;
  }
}

}  // namespace

[[gnu::hot]] void place_results(ContextState& context, const Frame& frame,
                                std::span<Array> results) {
  for (int i = 0; i < std::ssize(results); ++i) {
    const Frame::Result& output = frame.outputs[i];
    const std::optional<Spec>& spec = frame.problem.outputs[i].spec;
    if (output.destination != nullptr) {
      results[i] = *output.destination;
    } else if (output.skipped || !spec) {
      results[i] = {};
    } else if (output.decision.action == Action::nothing) {
      results[i] = context.memory.allocate({spec->dtype, spec->shape}, frame.problem.device);
    } else {
      results[i] = context.memory.allocate(frame.route().deliveries[i].fresh, frame.problem.device);
    }
  }
}

[[gnu::hot]] void execute(ContextState& context, Frame& frame, OptionsView options,
                          std::span<Array> results) {
  const Route& route = frame.route();
  frame.destination_touched = false;
  if (frame.capturing && !frame.binding->is_warm) reject_cold_capture(frame.problem);
  const ScratchLease scratch(context.memory, frame.scratch_bytes, frame.queue);
  if (frame.queue != nullptr) note_uses(context, frame, results);
  void* const workspace = scratch.at(frame.workspace_offset);

  frame.input_data.clear();
  for (int i = 0; i < std::ssize(frame.inputs); ++i) {
    frame.input_data.push_back(stage(context, frame, i, scratch));
  }
  frame.output_data.clear();
  for (int i = 0; i < std::ssize(frame.outputs); ++i) {
    frame.output_data.push_back(target(frame, i, results, scratch));
  }

  frame.destination_touched = std::ranges::any_of(frame.outputs, [](const Frame::Result& output) {
    return output.destination != nullptr && output.decision.action != Action::nothing &&
           !output.decision.needs_temporary();
  });
  run_plan(route.plan, {frame.input_data, frame.output_data, workspace, options,
                        frame.binding->kernel_state, frame.queue});
  frame.binding->is_warm = true;
  ++context.stats.kernel_runs;
  if (route.candidate.kernel->is_reference) ++context.stats.reference_fallbacks;
  if (frame.binding->entry->replaces_broken_kernel()) ++context.stats.failure_fallbacks;

  for (int i = 0; i < std::ssize(frame.outputs); ++i) {
    const OutputDecision& decision = frame.outputs[i].decision;
    if (const auto& commit = route.deliveries[i].commit; commit && decision.needs_temporary()) {
      frame.destination_touched =
          frame.destination_touched || frame.outputs[i].destination != nullptr;
      run_conversion(*commit, frame.output_data[i], results[i].mutable_data(), workspace,
                     frame.binding->commit_states[i], frame.queue);
    }
    count(context.stats, decision.action);
  }
}

}  // namespace opweave
