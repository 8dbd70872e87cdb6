#include <algorithm>
#include <ranges>

#include "core/layout/indices.hpp"
#include "graph/lower/lower.hpp"

namespace opweave::graph {
namespace {

using Hint = PlacementHints::Hint;

/// Whether the node reads its operands in an elementwise step.
bool is_elementwise(const Node& node) {
  return node.op != nullptr &&
         (node.op->elementwise || node.is("elementwise") || node.is("scaled_conv"));
}

class HintFinder {
 public:
  HintFinder(const SizedTarget& target, KernelChoices& choices, const NaturalLayouts& layouts)
      : function_(target.function()), target_(target), choices_(choices), layouts_(layouts) {
    hints_.of.resize(function_.values.size());
    elementwise_uses_.resize(function_.values.size());
    for (const IndexedNode& node : target.graph->nodes) {
      if (node.kind != IndexedNode::Kind::call || !is_elementwise(function_.nodes[node.index]))
        continue;
      for (const ValueId operand : node.operands) {
        if (operand != kNone) ++elementwise_uses_[operand];
      }
    }
  }

  void hint_output(int output, const Signature::Operand& destination) {
    hints_.buffers.push_back(
        {.output = output, .accumulates = destination.request == Request::accumulate});
    hint(function_.outputs[output], {last_buffer(), 0, destination.descriptor});
  }

  /// Nodes are visited in reverse order. Every consumer of this node's results has therefore given
  /// its hint, and the hints can now be passed on to the node's operands.
  void visit(const IndexedNode& node) {
    for (const ValueId output : node.outputs) {
      if (output != kNone) hint_demanded_layout(output);
    }
    if (node.kind == IndexedNode::Kind::view && hints_.of[node.outputs[0]])
      pass_through_view(function_.nodes[node.index]);
    if (node.kind == IndexedNode::Kind::concat) hint_concat_parts(node);
  }

  PlacementHints take() && { return std::move(hints_); }

 private:
  int last_buffer() const { return static_cast<int>(hints_.buffers.size() - 1); }

  bool can_take_hint(ValueId value) const {
    return !hints_.of[value] && layouts_.produced[value] && target_.row_major(value).size() > 0;
  }

  /// One of the value's natural layouts, for its present shape.
  Descriptor resized(ValueId value, const Descriptor& layout) const {
    const Descriptor& plain = target_.row_major(value);
    if (layout.shape() == plain.shape()) return layout;
    return layout.is_row_major() ? plain : layout.like(layout.dtype(), plain.shape());
  }

  /// Gives the value a hint unless it has one. A value with several uses takes only a hint in its
  /// present layout, because another might cost its other consumers a conversion.
  /// Elementwise consumers also take that layout with gaps, as a slice of a concat has them.
  /// None could read it at all from an output that it is added to.
  void hint(ValueId value, const Hint& hint) {
    if (!can_take_hint(value)) return;
    const int others = target_.graph->uses[value] - 1;
    if (others > 0) {
      if (hints_.buffers[hint.shared_buffer].accumulates) return;
      const Descriptor& given = hint.descriptor;
      const bool may_have_gaps = others == elementwise_uses_[value] && given.is_strided();
      const Descriptor layout =
          may_have_gaps ? given.strided_like(given.dtype(), given.shape()) : given;
      if (!layout.matches(resized(value, layouts_.produced[value]))) return;
    }
    hints_.of[value] = hint;
  }

  void give_own_buffer(ValueId value, const Descriptor& descriptor) {
    hints_.buffers.push_back({.bytes = descriptor.extent().size()});
    hints_.of[value] = {last_buffer(), -descriptor.extent().begin, descriptor};
  }

  /// If all consumers read the value in one layout that is not its present one, hints that layout.
  void hint_demanded_layout(ValueId value) {
    if (const Descriptor& wanted = layouts_.demanded[value]; wanted && can_take_hint(value))
      give_own_buffer(value, resized(value, wanted));
  }

  /// Passes the hint of a reshape or a permute on to its operand. These views keep each element
  /// exactly once, so they can be inverted.
  void pass_through_view(const Node& node) {
    const Hint wanted = hints_.of[node.outputs[0]].value();
    std::optional<views::View> source;
    if (node.is(views::Recipe::Kind::reshape)) {
      source = views::reshape(wanted.descriptor, target_.shape(node.inputs[0]));
    } else if (node.is(views::Recipe::Kind::permute)) {
      Dims inverse = node.view.dims;
      for (int i = 0; i < inverse.size(); ++i)
        inverse[wrap_axis(node.view.dims[i], inverse.size())] = i;
      source = views::permute(wanted.descriptor, inverse);
    }
    if (source) hint(node.inputs[0], {wanted.shared_buffer, wanted.offset, source->descriptor});
  }

  void hint_concat_parts(const IndexedNode& node) {
    const ValueId result = node.outputs[0];
    if (can_take_hint(result)) give_own_buffer(result, resized(result, layouts_.produced[result]));
    if (!hints_.of[result] || hints_.buffers[hints_.of[result]->shared_buffer].accumulates) return;
    const Hint whole = *hints_.of[result];
    // If any slice cannot be a view, the concat's own kernel writes the whole result. None of its
    // inputs may then lie inside that result.
    const std::span<const views::View> slices = choices_.parts(node, whole.descriptor);
    for (std::size_t i = 0; i < slices.size(); ++i)
      hint(node.operands[i],
           {whole.shared_buffer, whole.offset + slices[i].offset, slices[i].descriptor});
  }

  const Function& function_;
  const SizedTarget& target_;
  KernelChoices& choices_;
  const NaturalLayouts& layouts_;
  PlacementHints hints_;
  std::vector<int> elementwise_uses_;
};

}  // namespace

PlacementHints find_hints(const SizedTarget& target, KernelChoices& choices,
                          const NaturalLayouts& layouts) {
  HintFinder finder(target, choices, layouts);
  for (int i = 0; i < std::ssize(target.outputs); ++i) {
    if (target.signature.best_action_for(i) == Action::direct)
      finder.hint_output(i, target.outputs[i]);
  }
  for (const IndexedNode& node : std::views::reverse(target.graph->nodes)) finder.visit(node);
  return std::move(finder).take();
}

}  // namespace opweave::graph
