#include <algorithm>

#include "core/indices.hpp"
#include "graph/lowering.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::graph {
namespace {

using Wish = Wishes::Wish;

class Wisher {
 public:
  Wisher(const Function& function, const Draft& draft)
      : function_(function), draft_(draft), uses_(function.count_uses()) {
    wishes_.of.resize(function.values.size());
  }

  void wish_into_output(int output, const Descriptor& descriptor) {
    wishes_.homes.push_back({output});
    wish(function_.outputs[output], {last_home(), 0, descriptor});
  }

  /// Its readers have had their say.
  void visit(const Node& node) {
    for (const ValueId output : node.outputs) {
      if (output != kNone) wish_for_demanded_layout(output);
    }
    if (node.op == nullptr) pass_through_view(node);
    if (node.is("concat")) wish_for_parts(node);
  }

  Wishes take() && { return std::move(wishes_); }

 private:
  int last_home() const { return static_cast<int>(wishes_.homes.size() - 1); }

  bool is_open(ValueId value) const {
    return !wishes_.of[value] && draft_.layouts[value] && draft_.layouts[value].size() > 0;
  }

  /// Another layout might cost the value's other readers a conversion.
  void wish(ValueId value, const Wish& wish) {
    if (is_open(value) && (uses_[value] == 1 || wish.descriptor.matches(draft_.layouts[value])))
      wishes_.of[value] = wish;
  }

  void give_own_home(ValueId value, const Descriptor& descriptor) {
    wishes_.homes.push_back({.bytes = descriptor.extent().size()});
    wishes_.of[value] = {last_home(), -descriptor.extent().begin, descriptor};
  }

  void wish_for_demanded_layout(ValueId value) {
    const std::vector<Descriptor>& demands = draft_.demands[value];
    if (!is_open(value) || demands.empty()) return;
    const Descriptor& wanted = demands.front();
    const Descriptor& present = draft_.layouts[value];
    if (wanted.dtype() == present.dtype() && !wanted.matches(present) && !wanted.is_opaque() &&
        std::ranges::all_of(demands, [&](const Descriptor& d) { return d.matches(wanted); })) {
      give_own_home(value, wanted);
    }
  }

  /// A view that keeps each element once can be undone.
  void pass_through_view(const Node& node) {
    const std::optional<Wish> wanted = wishes_.of[node.outputs[0]];
    if (!wanted) return;
    std::optional<views::View> source;
    if (node.is(views::Recipe::Kind::reshape)) {
      source = views::reshape(wanted->descriptor, function_.spec(node.inputs[0]).shape);
    } else if (node.is(views::Recipe::Kind::permute)) {
      Dims inverse = node.view.dims;
      for (int i = 0; i < inverse.size(); ++i)
        inverse[wrap_axis(node.view.dims[i], inverse.size())] = i;
      source = views::permute(wanted->descriptor, inverse);
    }
    if (source) wish(node.inputs[0], {wanted->home, wanted->offset, source->descriptor});
  }

  void wish_for_parts(const Node& node) {
    const ValueId result = node.outputs[0];
    if (is_open(result)) give_own_home(result, draft_.layouts[result]);
    if (!wishes_.of[result]) return;
    const Wish whole = *wishes_.of[result];
    const int axis = wrap_axis(node.settings<ConcatOptions>().axis, whole.descriptor.rank());
    std::vector<Wish> slices;
    std::int64_t start = 0;
    for (const ValueId part : node.inputs) {
      const std::int64_t stop = start + function_.spec(part).shape[axis];
      const auto slice = views::slice(whole.descriptor, axis, {std::exchange(start, stop), stop});
      // The concat's own kernel will then write the whole, and must not find its parts there.
      if (!slice) return;
      slices.push_back({whole.home, whole.offset + slice->offset, slice->descriptor});
    }
    for (std::size_t i = 0; i < slices.size(); ++i) wish(node.inputs[i], slices[i]);
  }

  const Function& function_;
  const Draft& draft_;
  std::vector<int> uses_;
  Wishes wishes_;
};

}  // namespace

Wishes find_wishes(const Function& function, const Target& target, const Draft& draft) {
  Wisher wisher(function, draft);
  for (int i = 0; !target.signature.self_contained && i < std::ssize(target.outputs); ++i) {
    if (target.signature.overlap_of(i) == Signature::kApart)
      wisher.wish_into_output(i, target.outputs[i].descriptor);
  }
  for (auto node = function.nodes.rbegin(); node != function.nodes.rend(); ++node)
    wisher.visit(*node);
  return std::move(wisher).take();
}

}  // namespace opweave::graph
