// Every value keeps its f32 form, as a cast of its bf16 twin where it has one. A reader in bf16
// takes the twin, so the only casts that stay are those at the edges of a region in bf16.

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "graph/passes/passes.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::graph {
namespace {

/// An operator that follows its data into bf16. Its first inputs are that data, and the others are
/// parameters that stay in f32.
struct Follower {
  std::string_view op;
  int data = std::numeric_limits<int>::max();
};

constexpr Follower kHeavy[] = {
    {"attention", 3}, {"conv", 2}, {"conv_transpose", 2}, {"linear", 2}, {"matmul"}};

/// These pass values on or sum in f32, and lose little more than one rounding.
constexpr Follower kLight[] = {{"add"},
                               {"adaptive_avg_pool"},
                               {"avg_pool"},
                               {"clamp"},
                               {"concat"},
                               {"gelu"},
                               {"global_avg_pool"},
                               {"group_norm", 1},
                               {"hardswish"},
                               {"instance_norm", 1},
                               {"layer_norm", 1},
                               {"leaky_relu"},
                               {"max_pool"},
                               {"mul"},
                               {"pad"},
                               {"relu"},
                               {"resize"},
                               {"rms_norm", 1},
                               {"sigmoid"},
                               {"silu"}};

constexpr std::int64_t kFewChannels = 8;

const Follower* find(std::span<const Follower> table, const Node& node) {
  const auto found = std::ranges::find_if(table, [&](const Follower& f) { return node.is(f.op); });
  return found == table.end() ? nullptr : &*found;
}

/// Whether an option puts a finite number in the result that bf16 would round to an infinity, as
/// it does f32's lowest.
bool writes_beyond_bf16(const Node& node) {
  const auto is_beyond = [](double value) {
    return std::isfinite(value) && std::abs(value) > 0x1.FEp127;
  };
  if (node.is("pad")) return is_beyond(node.settings<PadOptions>().value);
  if (!node.is("clamp")) return false;
  const auto& [min, max] = node.settings<ClampOptions>();
  return is_beyond(min.value_or(0)) || is_beyond(max.value_or(0));
}

}  // namespace

Rewriter::Rule narrow_to_bf16() {
  return [twins = std::unordered_map<ValueId, Array>(), rounded = std::unordered_set<ValueId>()](
             Rewriter& r, const Node& node) mutable {
    const ValueId result = node.outputs[0];
    if (r.spec(result).dtype != DType::f32 || r.is_constant(result)) return;
    if (std::count(node.outputs.begin(), node.outputs.end(), kNone) + 1 != std::ssize(node.outputs))
      return;
    const std::vector<ValueId> operands = node.operands();
    // An elementwise operand that is not narrow yet, such as a mask or a scale, may need all its
    // bits.
    const auto has_twin = [&](ValueId value) { return twins.contains(value); };
    if (!std::all_of(operands.begin() + std::ssize(node.inputs), operands.end(), has_twin)) return;
    // The cast would take longer than it saves.
    if (node.is("conv") && r.spec(node.inputs[0]).shape[1] < kFewChannels) return;
    const Follower* follower = find(kHeavy, node);
    if (follower == nullptr) {
      static constexpr Follower kView{"view"};
      follower = node.op == nullptr ? &kView : find(kLight, node);
      if (follower == nullptr || writes_beyond_bf16(node)) return;
      const auto data =
          std::span(node.inputs).first(std::min<std::size_t>(follower->data, node.inputs.size()));
      // What a product has rounded may be added to a narrow value, as in a residual connection.
      const auto may_be_narrow = [&](ValueId value) {
        return has_twin(value) || (node.is("add") && rounded.contains(value));
      };
      if (std::ranges::none_of(data, has_twin) || !std::ranges::all_of(data, may_be_narrow)) return;
    }

    std::vector<Array> narrow;
    for (int i = 0; i < std::ssize(operands); ++i) {
      const bool is_data = i < follower->data || i >= std::ssize(node.inputs);
      const auto twin = twins.find(operands[i]);
      narrow.push_back(!is_data || operands[i] == kNone ? r[operands[i]]
                       : twin != twins.end()            ? twin->second
                                                        : cast(r[operands[i]], {DType::bf16}));
      if (is_data && !r.is_constant(operands[i])) rounded.insert(operands[i]);
    }
    r.replace(result, cast(twins[result] = r.again(node, narrow), {DType::f32}));
  };
}

}  // namespace opweave::graph
