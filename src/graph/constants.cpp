#include "graph/constants.hpp"

#include "graph/encoding.hpp"
#include "graph/interpreter.hpp"
#include "runtime/array_views.hpp"

namespace opweave::graph {
namespace {

/// For each constant value, a digest of the calls and the very weights that give it.
std::vector<std::string> recipes_of(const Function& function, const NamedArrays& weights) {
  std::vector<std::string> recipes(function.values.size());
  for (ValueId id = 0; id < std::ssize(recipes); ++id) {
    const Value& value = function.values[id];
    if (!value.is_constant) continue;
    ByteWriter writer;
    if (const Node* node = function.producer(id)) {
      write_operation(writer, *node);
      for (const ValueId operand : node->operands())
        writer.string(operand == kNone ? "" : recipes[operand]);
      writer.number(std::ranges::find(node->outputs, id) - node->outputs.begin());
    } else if (const Constant& constant = function.constants[value.index]; constant.literal) {
      writer.string(constant.digest);
    } else {
      const Array& weight = array_of(constant, weights);
      writer.number(weight.storage().snapshot_id());
      writer.number(weight.data() - weight.storage().data());
      for (const std::uint64_t word : weight.descriptor().encoding()) writer.number(word);
    }
    recipes[id] = digest(writer.bytes);
  }
  return recipes;
}

Array in_form(Array array, const Descriptor& wanted, Device device) {
  if (array.device() != device) array = array.to(device);
  const bool fits =
      array.descriptor().matches(wanted) && alignment_of(array.data()) == kMaxAlignment;
  return fits ? array : lasting_copy(array, wanted);
}

}  // namespace

const Array& array_of(const Constant& constant, const NamedArrays& weights) {
  return constant.literal ? constant.literal : weights.at(constant.weight);
}

Forms ConstantForms::bind(const Program& program, const NamedArrays& weights, Device device,
                          Stats& stats) {
  std::erase_if(known_, [](const auto& item) { return item.second.form.expired(); });
  const Function& function = program.function;
  const std::vector<std::string> recipes = recipes_of(function, weights);
  // Not frozen, or the operators would keep packed forms of their own.
  const Leaves leaves = [&](const Value& leaf) {
    const Array& array = array_of(function.constants[leaf.index], weights);
    return Array::borrow(array.data(), array.descriptor(), array.device(), [array] {});
  };

  constexpr std::int64_t kLargestKept = 1 << 14;
  Interpreter interpreter(function, leaves);
  Forms forms;
  for (const auto& [value, descriptor] : program.constants) {
    ByteWriter key{recipes[value]};
    for (const std::uint64_t word : descriptor.encoding()) key.number(word);
    Known& known = known_[key.bytes];
    std::shared_ptr<const Array> form = known.form.lock();
    if (!form) {
      form = std::make_shared<Array>(in_form(interpreter.value(value), descriptor, device));
      // Folded weights would otherwise all be there at once, beside their packed forms.
      interpreter.forget_above(kLargestKept);
      // Only the leaves, and views of them, are read-only.
      known = {form, form->is_read_only() ? 0 : descriptor.extent().size()};
      if (known.own_bytes > 0) ++stats.weight_packs;
    }
    forms.push_back(std::move(form));
  }
  // Any stream may read them at once.
  current_stream(device).synchronize();
  return forms;
}

std::int64_t ConstantForms::bytes() const {
  std::int64_t total = 0;
  for (const auto& [key, known] : known_) total += known.form.expired() ? 0 : known.own_bytes;
  return total;
}

}  // namespace opweave::graph
