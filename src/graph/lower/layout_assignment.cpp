// Gives each value a layout and a place, by asking the plan cache about each node in order, and
// adds the reorders that the plans need.

#include <algorithm>

#include "graph/ir/widening.hpp"
#include "graph/lower/lower.hpp"

namespace opweave::graph {
namespace {

using Space = Buffer::Space;
using Role = Step::Role;

bool is_same(const Place& a, const Place& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.descriptor.matches(b.descriptor);
}

class LayoutAssignment {
 public:
  LayoutAssignment(const SizedTarget& target, KernelChoices& choices, const PlacementHints& hints)
      : function_(target.function()),
        target_(target),
        choices_(choices),
        hints_(hints),
        places_(function_.values.size()),
        forms_(function_.values.size(), &scratch_),
        shared_buffers_(hints.buffers.size(), -1) {
    const std::vector<IndexedNode>& nodes = target.graph->nodes;
    const auto calls = std::ranges::count_if(
        nodes, [](const IndexedNode& node) { return node.kind != IndexedNode::Kind::view; });
    // About how many operands and results a step has.
    constexpr std::size_t kPlaces = 4;
    schedule_.memory = std::make_unique<std::pmr::monotonic_buffer_resource>((calls + 1) * kPlaces *
                                                                             sizeof(Place));
    schedule_.steps.reserve(calls + target.outputs.size());
    schedule_.buffers.reserve(calls * kPlaces);
    std::vector<ValueId> wanted;
    for (int i = 0; i < std::ssize(target.outputs); ++i) {
      schedule_.buffers.push_back({Space::output, i});
      if (target.outputs[i].request != Request::skip) wanted.push_back(function_.outputs[i]);
    }
    is_needed_ = wanted.size() < function_.outputs.size()
                     ? function_.needed_for(wanted)
                     : std::vector<bool>(function_.values.size(), true);
    if (hints.of.empty()) demands_.resize(function_.values.size());
  }

  Schedule run() && {
    take_inputs();
    for (const IndexedNode& node : target_.graph->nodes) {
      node_ = node.index;
      try {
        lower_node(node);
      } catch (const Error& error) {
        const std::string& name = function_.nodes[node_].name;
        fail(error.code(), name.empty() ? "" : text("in '", name, "': "), error.what());
      }
    }
    node_ = -1;
    give_outputs();
    for (ValueId value = 0; value < std::ssize(demands_); ++value) {
      schedule_.layouts.produced.push_back(places_[value].descriptor);
      schedule_.layouts.demanded.push_back(common_demand(value));
    }
    return std::move(schedule_);
  }

 private:
  int add_buffer(const Buffer& buffer) {
    schedule_.buffers.push_back(buffer);
    return static_cast<int>(schedule_.buffers.size() - 1);
  }

  Place allocate(const Descriptor& descriptor) {
    const ByteRange extent = descriptor.extent();
    return {add_buffer({.bytes = extent.size()}), -extent.begin, descriptor};
  }

  int alignment(const Place& place) const {
    const Buffer& buffer = schedule_.buffers[place.buffer];
    const int base = buffer.space == Space::input ? target_.signature.inputs[buffer.index].alignment
                     : buffer.space == Space::output ? target_.outputs[buffer.index].alignment
                                                     : kMaxAlignment;
    return alignment_of(static_cast<std::uintptr_t>(base | place.offset));
  }

  void set_place(ValueId value, const Place& place) { places_[value] = place; }

  void note_demand(ValueId value, const Descriptor& layout) {
    if (!demands_.empty()) demands_[value].push_back(layout);
  }

  /// The layout in which all consumers read the value, if that is not its own.
  Descriptor common_demand(ValueId value) const {
    const std::vector<Descriptor>& demands = demands_[value];
    const Descriptor& present = places_[value].descriptor;
    if (!present || demands.empty()) return {};
    const Descriptor& wanted = demands.front();
    const bool is_common =
        wanted.dtype() == present.dtype() && !wanted.matches(present) && !wanted.is_opaque() &&
        std::ranges::all_of(demands, [&](const Descriptor& d) { return d.matches(wanted); });
    return is_common ? wanted : Descriptor();
  }

  bool is_folded(ValueId value) const { return target_.graph->is_folded[value]; }

  const Descriptor& row_major(ValueId value) const { return target_.row_major(value); }

  Step new_step(Role role, std::shared_ptr<const Plan> plan) const {
    std::pmr::memory_resource* const memory = schedule_.memory.get();
    return {.role = role,
            .node = node_,
            .plan = std::move(plan),
            .inputs = std::pmr::vector<Place>(memory),
            .outputs = std::pmr::vector<Place>(memory),
            .actions = std::pmr::vector<Action>(memory)};
  }

  void add_step(Step step) {
    if (step.plan->workspace > 0) step.workspace = {add_buffer({.bytes = step.plan->workspace})};
    schedule_.steps.push_back(std::move(step));
  }

  void convert(Role role, const Place& from, const Place& to) {
    if (to.descriptor.size() == 0) return;
    const Request request = role == Role::add_back ? Request::accumulate : Request::write;
    Step step = new_step(role, choices_.choose_conversion({from.descriptor, alignment(from)},
                                                          {request, to.descriptor, alignment(to)}));
    step.inputs.push_back(from);
    step.outputs.push_back(to);
    add_step(std::move(step));
  }

  /// The place of a copy of the value in the layout `wanted`. Unless there is one already, this
  /// adds a reorder step, or a packed constant if the value is folded.
  Place copy_in_layout(ValueId value, const Descriptor& wanted) {
    for (const Place& form : forms_[value]) {
      if (form.descriptor.matches(wanted)) return form;
    }
    if (!is_folded(value)) {
      const Place copy = allocate(wanted);
      convert(Role::reorder, places_[value], copy);
      return forms_[value].emplace_back(copy);
    }
    schedule_.constants.push_back({value, wanted});
    const int index = static_cast<int>(schedule_.constants.size() - 1);
    return forms_[value].emplace_back(add_buffer({Space::constant, index}), 0, wanted);
  }

  Place place_of(ValueId value) {
    return is_folded(value) ? copy_in_layout(value, row_major(value)) : places_[value];
  }

  std::optional<Place> hinted_place(ValueId value) {
    if (value == kNone || hints_.of.empty() || !hints_.of[value]) return std::nullopt;
    const auto& [shared_buffer, offset, descriptor] = *hints_.of[value];
    if (const auto& [output, bytes, accumulates] = hints_.buffers[shared_buffer];
        shared_buffers_[shared_buffer] < 0)
      shared_buffers_[shared_buffer] = output >= 0 ? output : add_buffer({.bytes = bytes});
    return Place{shared_buffers_[shared_buffer], offset, descriptor};
  }

  /// What is asked of whoever writes to a place. The first buffers are the outputs.
  Request request_at(const Place& place) const {
    return place.buffer < std::ssize(target_.outputs) ? target_.outputs[place.buffer].request
                                                      : Request::write;
  }

  void take_inputs() {
    for (const ValueId id : target_.graph->inputs) {
      const Value& value = function_.values[id];
      const Descriptor& given = target_.signature.inputs[value.index].descriptor;
      set_place(id, {add_buffer({Space::input, value.index}), 0, given});
    }
  }

  /// Whether an output is the very input that its destination is.
  bool is_unchanged_input(int output, const Place& source) const {
    if (!source || target_.signature.best_action_for(output) != Action::in_place) return false;
    const Buffer& buffer = schedule_.buffers[source.buffer];
    return buffer.space == Space::input &&
           buffer.index == target_.signature.aliasing[output].input && source.offset == 0 &&
           source.descriptor.matches(target_.outputs[output].descriptor);
  }

  void give_outputs() {
    std::vector<Place> sources;
    for (int i = 0; i < std::ssize(function_.outputs); ++i) {
      const ValueId output = function_.outputs[i];
      Place source = target_.outputs[i].request != Request::skip ? place_of(output) : Place();
      if (is_unchanged_input(i, source)) source = {i, 0, source.descriptor};
      // This output is an input, or a view of one. The final copy of an earlier output might
      // overwrite that input, so it is saved in the arena first.
      if (source && !target_.signature.aliasing.empty() &&
          schedule_.buffers[source.buffer].space == Space::input)
        source = copy_in_layout(output, row_major(output));
      sources.push_back(source);
    }
    schedule_.body_end = schedule_.steps.size();
    for (int i = 0; i < std::ssize(sources); ++i) {
      const Place destination{i, 0, target_.outputs[i].descriptor};
      const Action action = action_from_temporary(request_at(destination));
      if (action == Action::nothing || is_same(sources[i], destination)) continue;
      convert(action == Action::add_back ? Role::add_back : Role::copy_back, sources[i],
              destination);
    }
  }

  void lower_node(const IndexedNode& node) {
    if (std::ranges::none_of(node.outputs, [&](ValueId v) { return v != kNone && is_needed_[v]; }))
      return;
    if (node.kind == IndexedNode::Kind::view) return lower_view(node);
    if (node.kind != IndexedNode::Kind::concat || !concat_in_place(node)) lower_call(node);
  }

  void lower_view(const IndexedNode& node) {
    const ValueId x = node.operands[0];
    Place source = place_of(x);
    if (!choices_.view(node, source.descriptor)) {
      if (reshape_into_hinted_place(function_.nodes[node_])) return;
      source = copy_in_layout(x, row_major(x));
    }
    const views::View& view = choices_.view(node, source.descriptor).value();
    note_demand(x, source.descriptor);
    set_place(node.outputs[0], {source.buffer, source.offset + view.offset, view.descriptor});
  }

  /// For a reshape that cannot be a view: copies straight to the result's hinted place. Gives false
  /// if there is no such place or it cannot be viewed in the operand's shape.
  bool reshape_into_hinted_place(const Node& node) {
    const std::optional<Place> place = hinted_place(node.outputs[0]);
    if (!place || request_at(*place) != Request::write || !node.is(views::Recipe::Kind::reshape))
      return false;
    const auto unshaped = views::reshape(place->descriptor, target_.shape(node.inputs[0]));
    if (!unshaped) return false;
    convert(Role::reorder, place_of(node.inputs[0]),
            {place->buffer, place->offset, unshaped->descriptor});
    set_place(node.outputs[0], *place);
    return true;
  }

  /// If some of a concat's inputs were written straight into its result, copies the others there
  /// and gives true. The concat's own kernel is then not needed.
  bool concat_in_place(const IndexedNode& node) {
    const std::optional<Place> whole = hinted_place(node.outputs[0]);
    if (!whole) return false;
    const std::span<const views::View> slices = choices_.parts(node, whole->descriptor);
    std::pmr::vector<std::pair<ValueId, Place>> missing(&scratch_);
    for (std::size_t i = 0; i < slices.size(); ++i) {
      const Place place{whole->buffer, whole->offset + slices[i].offset, slices[i].descriptor};
      if (!is_same(places_[node.operands[i]], place)) missing.emplace_back(node.operands[i], place);
    }
    if (missing.size() == slices.size()) return false;
    for (const auto& [part, place] : missing) convert(Role::copy_back, place_of(part), place);
    set_place(node.outputs[0], *whole);
    return true;
  }

  std::shared_ptr<const Choice> choice_for(const IndexedNode& node, bool with_hints) {
    inputs_.clear();
    for (const ValueId operand : node.operands) {
      inputs_.push_back(
          operand == kNone ? Problem::Input{}
          : is_folded(operand)
              ? Problem::Input{row_major(operand), kMaxAlignment, true}
              : Problem::Input{places_[operand].descriptor, alignment(places_[operand])});
    }
    outputs_.clear();
    for (const ValueId output : node.outputs) {
      Problem::Result& result =
          outputs_.emplace_back(output == kNone ? Request::skip : Request::write);
      if (const auto hint = with_hints ? hinted_place(output) : std::nullopt) {
        result.request = request_at(*hint);
        result.destination = hint->descriptor;
        result.alignment = alignment(*hint);
      } else if (is_widened(function_, function_.nodes[node.index],
                            static_cast<int>(outputs_.size() - 1))) {
        // Only a destination tells a kernel that a result is widened.
        result.destination = row_major(output);
      }
    }
    return choices_.choose(node, inputs_, outputs_);
  }

  /// Whether following the placement hints is free: the same kernel writes every result directly
  /// where it is hinted, and no further input has to be reordered in each run.
  static bool costs_nothing(const Choice& hinted, const Choice& usual) {
    const Route& route = hinted.entry->route();
    const Route& other = usual.entry->route();
    for (int i = 0; i < std::ssize(route.staging); ++i) {
      if (route.staging[i] && !other.staging[i] && !hinted.problem.inputs[i].frozen) return false;
    }
    for (int i = 0; i < std::ssize(route.deliveries); ++i) {
      if (hinted.problem.destination(i) &&
          plan_output_when_apart(hinted.problem, route, i).needs_temporary())
        return false;
    }
    return route.candidate.kernel == other.candidate.kernel;
  }

  void lower_call(const IndexedNode& node) {
    std::shared_ptr<const Choice> choice = choice_for(node, false);
    bool follows_hints = false;
    if (choice &&
        std::ranges::any_of(node.outputs, [&](ValueId v) { return hinted_place(v).has_value(); })) {
      const std::shared_ptr<const Choice> hinted = choice_for(node, true);
      follows_hints = costs_nothing(*hinted, *choice);
      if (follows_hints) choice = hinted;
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.outputs[i] != kNone && (!choice || !choice->problem.wants(i)))
        set_place(node.outputs[i], allocate(row_major(node.outputs[i])));
    }
    if (!choice) return;

    const Route& route = choice->entry->route();
    Step step = new_step(Role::kernel, {choice->entry, &route.plan});
    step.choice = choice;
    step.seed = node.seed;
    if (node.has_symbolic_options) step.options = choices_.options(node_);
    step.inputs.reserve(node.operands.size());
    for (const ValueId operand : node.operands) {
      const std::size_t i = step.inputs.size();
      step.inputs.push_back(operand == kNone   ? Place{}
                            : route.staging[i] ? copy_in_layout(operand, route.plan.inputs[i])
                                               : place_of(operand));
      if (operand != kNone) note_demand(operand, step.inputs.back().descriptor);
    }
    std::vector<std::pair<Place, Place>> commits;
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      Place& written = step.outputs.emplace_back();
      step.actions.push_back(plan_output_when_apart(choice->problem, route, i).action);
      if (step.actions[i] == Action::nothing) continue;
      const auto hint = follows_hints ? hinted_place(node.outputs[i]) : std::nullopt;
      written = hint ? *hint : allocate(route.plan.outputs[i].descriptor);
      set_place(node.outputs[i], written);
      if (step.actions[i] == Action::direct) continue;
      const Descriptor& destination = choice->problem.destination(i);
      set_place(node.outputs[i], allocate(destination ? destination : route.deliveries[i].fresh));
      commits.emplace_back(written, places_[node.outputs[i]]);
    }
    add_step(std::move(step));
    for (const auto& [from, to] : commits) convert(Role::copy_back, from, to);
  }

  const Function& function_;
  const SizedTarget& target_;
  KernelChoices& choices_;
  const PlacementHints& hints_;
  Schedule schedule_;
  std::pmr::monotonic_buffer_resource scratch_;
  int node_ = -1;
  /// For each value, whether an output that is not skipped depends on it.
  std::vector<bool> is_needed_;
  /// For each value: where it is, and its copies in other layouts.
  std::vector<Place> places_;
  std::pmr::vector<std::pmr::vector<Place>> forms_;
  /// For each of `hints_.buffers`, its index in `schedule_.buffers`, or -1 until it is first used.
  std::vector<int> shared_buffers_;
  /// Without hints: for each value, the layout in which each of its consumers reads it.
  std::vector<std::vector<Descriptor>> demands_;
  /// The operands of the present node's problem. They are members to keep their memory.
  std::vector<Problem::Input> inputs_;
  std::vector<Problem::Result> outputs_;
};

}  // namespace

Schedule assign_layouts(const SizedTarget& target, KernelChoices& choices,
                        const PlacementHints& hints) {
  return LayoutAssignment(target, choices, hints).run();
}

}  // namespace opweave::graph
