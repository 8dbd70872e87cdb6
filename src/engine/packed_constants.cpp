#include "engine/packed_constants.hpp"

#include <algorithm>

#include "core/layout/encoding.hpp"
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
  Dims axes = Dims::iota(function.spec(id).shape.size());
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

Forms ConstantForms::bind(const Program& program, Weights& weights, ForkSafeMutex& guard,
                          Device device, Stats& stats) {
  std::erase_if(known_, [](const auto& item) { return item.second.form.expired(); });
  const Function& function = program.function;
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
  for (const auto& [value, descriptor] : program.constants) {
    InterruptScope::poll();
    ByteWriter key{recipes[value]};
    for (const std::uint64_t word : encoding_of(descriptor)) key.number(word);
    Known& known = known_[key.bytes];
    std::shared_ptr<const Array> form = known.form.lock();
    if (!form) {
      form =
          std::make_shared<Array>(in_form(interpreter.value(value), descriptor, device, free_list));
      // A read-only form is a weight or a literal itself, or a view of one, so it takes no memory
      // of its own.
      known = {form, form->is_read_only() ? 0 : descriptor.extent().size()};
      if (known.own_bytes > 0) ++stats.weight_packs;
      const auto source = rearranged_weight(function, value);
      const bool is_exact = !descriptor.is_opaque() || !descriptor.opaque_layout()->is_transform;
      if (source && is_exact && known.own_bytes > kLargestKept && device == Device{} &&
          form->dtype() == function.spec(value).dtype) {
        std::unique_lock lock(guard);
        const std::shared_ptr<const Array> original =
            weights.keep_only(source->first, form, source->second);
        lock.unlock();
        free_list.offer(original);
      }
    }
    forms.push_back(std::move(form));
  }
  // Any stream may read the forms without waiting, so the work that fills them must be done.
  current_stream(device).synchronize();
  return forms;
}

std::int64_t ConstantForms::bytes() const {
  std::int64_t total = 0;
  for (const auto& [key, known] : known_) total += known.form.expired() ? 0 : known.own_bytes;
  return total;
}

}  // namespace opweave::graph
