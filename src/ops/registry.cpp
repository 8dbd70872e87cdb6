#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/system/fork_safety.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

template <class Def>
bool only_last_is_many(const std::vector<Def>& defs) {
  return defs.empty() || std::ranges::find(defs, Arity::many, &Def::arity) >= defs.end() - 1;
}

void check_definition(const OpDef& op) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds)
      fail(ErrorCode::invalid_argument, "register_operator: '", op.name, "' needs ", what);
  };
  require(!op.name.empty(), "a name");
  require(!op.outputs.empty(), "an output");
  require(op.infer != nullptr, "an infer function");
  require(!op.options.defaults.empty(),
          "no_options() or the schema of a trivially copyable aggregate");
  require(only_last_is_many(op.inputs) && only_last_is_many(op.outputs),
          "its list of many operands to come last");
  require(!op.outputs.front().saved && std::ranges::is_sorted(op.outputs, {}, &OutputDef::saved),
          "its saved outputs to come after the others");
  // Bindings take these as keywords.
  std::set<std::string> names = {"out", "accumulate", "epilogue", "saved"};
  for (const InputDef& input : op.inputs)
    require(names.insert(input.name).second, "another name for " + input.name);
  for (const Field& option : op.options.fields)
    require(names.insert(option.name).second, "another name for " + option.name);
  for (const OutputDef& output : op.outputs) {
    require(!output.updates || (*output.updates >= 0 && *output.updates < std::ssize(op.inputs)),
            "an existing input for each output that updates one");
  }
}

/// Gives a built-in operator its `widens`. Matmuls, convolutions, gradients and whole families that
/// sum have it, so that a new operator among them needs no code for it.
OpDef with_widening(OpDef op, std::string_view family) {
  const bool is_gemm = op.flops && op.takes_epilogue;
  op.widens = op.widens || is_gemm || op.name.ends_with("_backward") || family == "reduce" ||
              family == "softmax" || family == "loss";
  return op;
}

class Registry {
 public:
  /// Never destroyed, so that operators work in other static destructors.
  static Registry& get() {
    static auto* const registry = new Registry;
    return *registry;
  }

  const OpDef& add(OpDef&& op) {
    check_definition(op);
    const std::scoped_lock lock(mutex_);
    const std::string name = op.name;
    const auto [place, added] = operators_.try_emplace(name, std::move(op));
    if (!added) fail(ErrorCode::invalid_argument, "register_operator: '", name, "' already exists");
    return place->second;
  }

  const OpDef& find(std::string_view name) {
    const std::scoped_lock lock(mutex_);
    const auto place = operators_.find(name);
    if (place == operators_.end()) {
      fail(ErrorCode::invalid_argument, "there is no operator '", name, "'");
    }
    return place->second;
  }

  std::vector<const OpDef*> all() {
    const std::scoped_lock lock(mutex_);
    std::vector<const OpDef*> result;
    result.reserve(operators_.size());
    for (const auto& [name, op] : operators_) {
      if (!op.is_internal) result.push_back(&op);
    }
    return result;
  }

 private:
  Registry() {
#define OW_ADD(family) \
  for (OpDef& op : family##_operators()) add(with_widening(std::move(op), #family));
    OW_OPERATOR_FAMILIES(OW_ADD)
#undef OW_ADD
  }

  ForkSafeMutex mutex_;
  std::map<std::string, OpDef, std::less<>> operators_;
};

}  // namespace

const OpDef& register_operator(OpDef definition) {
  // A definition that began as a copy of a built-in one has kernels of its own, and no functor.
  definition.elementwise.reset();
  return Registry::get().add(std::move(definition));
}

const OpDef& find_operator(std::string_view name) { return Registry::get().find(name); }

std::vector<const OpDef*> operators() { return Registry::get().all(); }

}  // namespace opweave
