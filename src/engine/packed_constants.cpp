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

using Registry = WeakRegistry<const Array>;

/// A weight that is no larger stays in memory beside its packed copy, and so is quick to read.
constexpr std::int64_t kLargestKept = 1 << 14;

/// A weight whose elements a constant holds.
struct HeldWeight {
  std::string name;
  Rearrangement rearrangement;
};

/// The weight that the value is, or that it only reshapes and permutes.
std::optional<HeldWeight> rearranged_weight(const Function& function, ValueId id) {
  using enum views::Recipe::Kind;
  std::vector<views::Recipe> chain;
  for (const Node* node = function.producer(id); node != nullptr; node = function.producer(id)) {
    if (!node->is(permute) && !node->is(reshape)) return std::nullopt;
    chain.insert(chain.begin(), node->view);
    id = node->inputs[0];
  }
  const Constant& constant = function.constants[function.values[id].index];
  if (constant.literal) return std::nullopt;
  // The weight is recovered by writing through these views, so none of them may need a copy.
  const auto [dtype, shape] = function.type(id).example();
  std::optional<views::View> view = views::View{{dtype, shape}};
  for (const views::Recipe& recipe : chain) view = view ? apply(recipe, view->descriptor) : view;
  return view ? std::optional(HeldWeight{constant.weight, {chain}}) : std::nullopt;
}

/// The weights that can be recovered from a form. There are several in merged projections.
std::vector<HeldWeight> weights_in(const Function& function, const Program::Form& form) {
  const auto& [value, descriptor] = form;
  const bool is_exact = descriptor.dtype() == function.type(value).dtype &&
                        (!descriptor.is_opaque() || !descriptor.opaque_layout()->is_transform);
  if (!is_exact || descriptor.extent().size() <= kLargestKept) return {};
  const Node* const node = function.producer(value);
  const bool is_merged = node != nullptr && node->is("concat") && node->epilogue.empty() &&
                         node->settings<ConcatOptions>().axis == 0;
  std::vector<HeldWeight> all;
  std::int64_t end = 0;
  for (const ValueId part : is_merged ? node->inputs : std::vector{value}) {
    const std::int64_t begin = end;
    if (is_merged) end += function.type(part).shape[0].example();
    std::optional<HeldWeight> held = rearranged_weight(function, part);
    if (!held) continue;
    if (is_merged) held->rearrangement.rows = Slice{begin, end};
    all.push_back(*std::move(held));
  }
  return all;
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
    if (!storage || storage.size() > kLargest) return;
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
  /// A larger array, such as an embedding, seldom has another of its size to follow it.
  static constexpr std::int64_t kLargest = 16 << 20;

  std::vector<Storage> unused_;
};

Array in_form(Array array, const Descriptor& wanted, Device device, FreeList& free_list) {
  if (array.device() != device) array = array.to(device);
  if (array.descriptor().matches(wanted) && alignment_of(array.data()) == kMaxAlignment)
    return array;
  const Array spare = free_list.take(wanted);
  return spare ? copy(array, {wanted.dtype()}, into(spare)) : lasting_copy(array, wanted);
}

/// Finds or makes the forms of one function, one at a time.
class FormMaker {
 public:
  FormMaker(const Function& function, const Weights& weights, Device device, WeightsFile* file)
      : function_(function),
        weights_(weights),
        device_(device),
        file_(file),
        recipes_(recipes_of(function, weights)) {}

  Forms make(std::span<const Program::Form> wanted, Stats& stats) {
    // The leaves are borrowed as arrays that are not frozen, or the operators would cache packed
    // copies of their own.
    Interpreter interpreter(function_, [&](const Value& leaf) {
      const Array array = weights_.values(function_.constants[leaf.index]);
      return Array::borrow(array.data(), array.descriptor(), array.device(), [array] {});
    });
    FreeList free_list;
    Forms forms;
    for (const Program::Form& item : wanted) {
      InterruptScope::poll();
      const std::string key = key_of(item);
      std::shared_ptr<const Array> made;
      bool is_mapped = false;
      const auto& form = forms.emplace_back(Registry::shared().find_or_make(key, [&] {
        Array array = file_ != nullptr ? file_->find(key, item.descriptor) : Array();
        is_mapped = static_cast<bool>(array);
        if (!is_mapped)
          array = in_form(interpreter.value(item.value), item.descriptor, device_, free_list);
        // Any stream may read a form without waiting, so the work that fills it must be done.
        current_stream(device_).synchronize();
        return made = std::make_shared<Array>(std::move(array));
      }));
      if (form == made && own_bytes(*form) > 0) {
        if (!is_mapped) ++stats.weight_packs;
        drop_originals(item, form, device_ == Device{} && !is_mapped ? &free_list : nullptr);
      }
      const bool is_unsaved = file_ != nullptr && (made ? !is_mapped : !file_->contains(key));
      if (is_unsaved && (own_bytes(*form) > 0 || !weights_in(function_, item).empty()))
        unsaved_.push_back(forms.size() - 1);
    }
    return forms;
  }

  /// Writes the forms that the file lacks, and exchanges each for its mapped copy.
  void move_to_file(std::span<const Program::Form> wanted, Forms& forms) const {
    std::map<std::string, Array> arrays;
    for (const std::size_t i : unsaved_) arrays[key_of(wanted[i])] = *forms[i];
    if (arrays.empty() || !file_->add(std::exchange(arrays, {}))) return;
    for (const std::size_t i : unsaved_) {
      const std::string key = key_of(wanted[i]);
      const Array mapped = file_->find(key, wanted[i].descriptor);
      if (!mapped) continue;
      Registry::shared().replace(key, forms[i] = std::make_shared<Array>(mapped));
      drop_originals(wanted[i], forms[i], nullptr);
    }
  }

 private:
  std::string key_of(const Program::Form& item) const {
    ByteWriter key{recipes_[item.value]};
    key.string(to_string(device_));
    for (const std::uint64_t word : encoding_of(item.descriptor)) key.number(word);
    return key.bytes;
  }

  void drop_originals(const Program::Form& item, const std::shared_ptr<const Array>& form,
                      FreeList* free_list) const {
    for (const auto& [name, rearrangement] : weights_in(function_, item)) {
      const std::shared_ptr<const Array> original = weights_.keep_only(name, form, rearrangement);
      if (free_list != nullptr) free_list->offer(original);
    }
  }

  const Function& function_;
  const Weights& weights_;
  Device device_;
  WeightsFile* file_;
  std::vector<std::string> recipes_;
  /// The indices of the forms that belong in the file and are not in it.
  std::vector<std::size_t> unsaved_;
};

}  // namespace

Forms make_forms(const Function& function, std::span<const Program::Form> wanted,
                 const Weights& weights, Device device, Stats& stats, WeightsFile* file) {
  FormMaker maker(function, weights, device, file);
  Forms forms = maker.make(wanted, stats);
  maker.move_to_file(wanted, forms);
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
