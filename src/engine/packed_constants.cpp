#include "engine/packed_constants.hpp"

#include <algorithm>

#include "core/layout/encoding.hpp"
#include "core/system/weak_registry.hpp"
#include "graph/ir/assumptions.hpp"
#include "graph/ir/encoding.hpp"
#include "graph/ir/interpreter.hpp"
#include "opweave/interrupt.hpp"
#include "opweave/ops/movement.hpp"
#include "runtime/array_views.hpp"
#include "runtime/packed_weights.hpp"

namespace opweave::graph {
namespace {

/// If the value is a weight, or only permutes one: its name and the order of its axes.
std::optional<std::pair<std::string, Dims>> rearranged_weight(const Function& function,
                                                              ValueId id) {
  Dims axes = Dims::iota(function.type(id).shape.size());
  if (const Node* node = function.producer(id); node && node->is(views::Recipe::Kind::permute)) {
    axes = node->view.dims;
    id = node->inputs[0];
  }
  const Value& value = function.values[id];
  if (value.origin != Value::Origin::constant || function.constants[value.index].literal)
    return std::nullopt;
  return std::pair(function.constants[value.index].weight, axes);
}

/// The memory of original weights that packed copies have replaced, to be reused for the next
/// packed copies. Faults on new pages would otherwise be half of the time to load a model.
class FreeList {
 public:
  void offer(const std::shared_ptr<const Array>& original) {
    // The original has left Weights, so no other thread can take a new reference to it, and a use
    // count of one stays one.
    const Storage storage =
        original.use_count() == 1 ? PackedWeights::reclaim(*original) : Storage();
    if (!storage) return;
    if (unused_.size() == kMost) unused_.erase(unused_.begin());
    unused_.push_back(storage);
  }

  /// An array on reused memory, or no array if no free block is close to the size needed.
  Array take(const Descriptor& wanted) {
    const std::int64_t bytes = wanted.extent().size();
    const auto spare = std::ranges::find_if(unused_, [&](const Storage& storage) {
      return storage.size() >= bytes && storage.size() <= bytes + (bytes / 8);
    });
    if (spare == unused_.end()) return {};
    const Array array(*spare, wanted, -wanted.extent().begin);
    unused_.erase(spare);
    return array;
  }

 private:
  static constexpr std::size_t kMost = 4;

  std::vector<Storage> unused_;
};

Array in_form(Array array, const Descriptor& wanted, Device device, FreeList& free_list) {
  if (array.device() != device) array = array.to(device);
  if (array.descriptor().matches(wanted) && alignment_of(array.data()) == kMaxAlignment)
    return array;
  const Array spare = free_list.take(wanted);
  return spare ? copy(array, {wanted.dtype()}, into(spare)) : lasting_copy(array, wanted);
}

}  // namespace

Forms make_forms(const Function& function, std::span<const Program::Form> wanted,
                 const Weights& weights, Device device, Stats& stats) {
  const std::vector<std::string> recipes = recipes_of(function, weights);
  // The leaves are borrowed as arrays that are not frozen, or the operators would cache packed
  // copies of their own.
  const Leaves leaves = [&](const Value& leaf) {
    const Array array = weights.values(function.constants[leaf.index]);
    return Array::borrow(array.data(), array.descriptor(), array.device(), [array] {});
  };

  constexpr std::int64_t kLargestKept = 1 << 14;
  Interpreter interpreter(function, leaves);
  FreeList free_list;
  Forms forms;
  for (const Program::Form& item : wanted) {
    InterruptScope::poll();
    const auto& [value, descriptor] = item;
    ByteWriter key{recipes[value]};
    key.string(to_string(device));
    for (const std::uint64_t word : encoding_of(descriptor)) key.number(word);
    std::shared_ptr<const Array> made;
    const std::shared_ptr<const Array>& form =
        forms.emplace_back(WeakRegistry<const Array>::shared().find_or_make(key.bytes, [&] {
          made = std::make_shared<Array>(
              in_form(interpreter.value(item.value), item.descriptor, device, free_list));
          // Any stream may read a form without waiting, so the work that fills it must be done.
          current_stream(device).synchronize();
          return made;
        }));
    if (form != made || own_bytes(*form) == 0) continue;
    ++stats.weight_packs;
    const auto source = rearranged_weight(function, value);
    const bool is_exact = !descriptor.is_opaque() || !descriptor.opaque_layout()->is_transform;
    if (source && is_exact && own_bytes(*form) > kLargestKept &&
        form->dtype() == function.type(value).dtype) {
      const std::shared_ptr<const Array> original =
          weights.keep_only(source->first, form, source->second);
      if (device == Device{}) free_list.offer(original);
    }
  }
  return forms;
}

std::optional<std::size_t> KnownForms::index_of(const Program::Form& wanted) const {
  if (wanted.value >= std::ssize(by_value_)) return std::nullopt;
  for (const std::size_t i : by_value_[wanted.value]) {
    if (list_[i].descriptor == wanted.descriptor) return i;
  }
  return std::nullopt;
}

std::optional<Forms> KnownForms::find(std::span<const Program::Form> wanted) const {
  Forms found;
  found.reserve(wanted.size());
  for (const Program::Form& form : wanted) {
    const std::optional<std::size_t> i = index_of(form);
    if (!i) return std::nullopt;
    found.push_back(forms_[*i]);
  }
  return found;
}

void KnownForms::add(std::span<const Program::Form> wanted, const Forms& forms) {
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (index_of(wanted[i])) continue;
    by_value_.resize(std::max<std::size_t>(by_value_.size(), wanted[i].value + 1));
    by_value_[wanted[i].value].push_back(list_.size());
    list_.push_back(wanted[i]);
    forms_.push_back(forms[i]);
  }
}

}  // namespace opweave::graph
