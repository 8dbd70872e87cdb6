// Runs parts of an f32 graph in bf16. Each result that is computed in bf16 is cast back to f32 for
// its consumers, but a consumer that also runs in bf16 reads the value from before that cast. After
// pruning, the only casts left are those at the edges of a bf16 region.

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "graph/passes/passes.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::graph {
namespace {

constexpr std::int64_t kFewChannels = 8;

/// Whether an option puts a finite number in the result that bf16 would round to an infinity, as
/// it does f32's lowest.
bool writes_beyond_bf16(const Node& node) {
  const auto is_beyond = [](double value) {
    return std::isfinite(value) && std::abs(value) > 0x1.FEp127;
  };
  if (node.is("pad")) return is_beyond(OptionsView(node.options).as<PadOptions>().value);
  if (!node.is("clamp")) return false;
  const auto& [min, max] = node.settings<ClampOptions>();
  return is_beyond(min.value_or(0)) || is_beyond(max.value_or(0));
}

}  // namespace

Rewriter::Rule convert_to_bf16() {
  return [bf16_values = std::unordered_map<ValueId, Array>(),
          rounded = std::unordered_set<ValueId>()](Rewriter& r, const Node& node) mutable {
    const ValueId result = node.outputs[0];
    if (r.type(result).dtype != DType::f32 || r.is_constant(result)) return;
    if (std::count(node.outputs.begin(), node.outputs.end(), kNone) + 1 != std::ssize(node.outputs))
      return;
    const std::vector<ValueId> operands = node.operands();
    // An epilogue operand that is not in bf16 yet, such as a mask or a scale, may need all its
    // bits.
    const auto is_bf16 = [&](ValueId value) { return bf16_values.contains(value); };
    if (!std::all_of(operands.begin() + std::ssize(node.inputs), operands.end(), is_bf16)) return;
    // With so few input channels, the cast would take more time than bf16 saves.
    if (node.is("conv") && r.type(node.inputs[0]).shape[1] < kFewChannels) return;
    // Any other epilogue may name dtypes, which would no longer fit its values.
    if (!node.epilogue.is_simple_chain()) return;
    using When = Narrowing::When;
    const auto [when, data_inputs] =
        node.op != nullptr ? node.op->narrowing : Narrowing{When::if_data_is_narrow};
    if (when == When::never || writes_beyond_bf16(node)) return;
    if (when == When::if_data_is_narrow) {
      const auto data =
          std::span(node.inputs).first(std::min<std::size_t>(data_inputs, node.inputs.size()));
      // An f32 value that a bf16 call has already read rounded may also be added to a bf16 value,
      // as in a residual connection.
      const auto may_be_narrow = [&](ValueId value) {
        return is_bf16(value) || (node.is("add") && rounded.contains(value));
      };
      if (std::ranges::none_of(data, is_bf16) || !std::ranges::all_of(data, may_be_narrow)) return;
    }

    std::vector<Array> narrow;
    for (int i = 0; i < std::ssize(operands); ++i) {
      const bool is_data = i < data_inputs || i >= std::ssize(node.inputs);
      const auto known = bf16_values.find(operands[i]);
      narrow.push_back(!is_data || operands[i] == kNone ? r[operands[i]]
                       : known != bf16_values.end()     ? known->second
                                                        : cast(r[operands[i]], {DType::bf16}));
      if (is_data && !r.is_constant(operands[i])) rounded.insert(operands[i]);
    }
    r.replace(result, cast(bf16_values[result] = r.replay(node, narrow), {DType::f32}));
  };
}

}  // namespace opweave::graph
