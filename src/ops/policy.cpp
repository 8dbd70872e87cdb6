#include "opweave/policy.hpp"

#include <algorithm>

#include "ops/planning_policy.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/problem.hpp"

namespace opweave {

std::span<const std::string_view> choices(Precision) {
  static constexpr std::string_view kNames[] = {"f32", "tf32", "bf16"};
  return kNames;
}

const Schema& policy_schema() {
  // Run-time fields stay out of the plan cache's key. They say how to find or check a plan, not
  // which plans are right. The device is in the key all the same, as part of the problem.
  static const auto* const schema = new Schema(schema_of(
      field("threads", &Policy::threads), field("precision", &Policy::precision),
      field("allow_opaque", &Policy::allow_opaque), field("strict", &Policy::strict),
      field("scratch_limit", &Policy::scratch_limit), field("only", &Policy::only),
      field("deny", &Policy::deny), field("workspace_limit", &Policy::workspace_limit),
      field("deterministic", &Policy::deterministic), run_time("tune", &Policy::tune),
      run_time("tune_budget", &Policy::tune_budget), run_time("cache_dir", &Policy::cache_dir),
      run_time("cache_limit", &Policy::cache_limit), run_time("verify", &Policy::verify),
      run_time("device", &Policy::device), field("winograd", &Policy::winograd),
      field("winograd_limit", &Policy::winograd_limit),
      field("int8_activations", &Policy::int8_activations),
      field("weight_bits", &Policy::weight_bits),
      field("weight_group_size", &Policy::weight_group_size),
      run_time("memory_limit", &Policy::memory_limit),
      run_time("operation_limit", &Policy::operation_limit),
      run_time("trip_limit", &Policy::trip_limit)));
  return *schema;
}

bool denies_tf32(std::string_view entry, std::string_view operator_name) {
  constexpr std::string_view kPrefix = "tf32.";
  if (!entry.starts_with(kPrefix)) return false;
  const std::string_view stem = entry.substr(kPrefix.size());
  return operator_name.starts_with(stem) &&
         (operator_name.size() == stem.size() || operator_name[stem.size()] == '_');
}

const Policy& PlanningPolicy::for_operator(std::string_view name) const {
  const auto denies = [&](const std::string& entry) { return denies_tf32(entry, name); };
  const bool is_exact =
      policy_.precision == Precision::tf32 && std::ranges::any_of(policy_.deny, denies);
  return is_exact ? exact_ : policy_;
}

const Policy& Problem::policy() const {
  return op != nullptr ? planning->for_operator(op->name) : planning->get();
}
bool Problem::has_team() const { return planning->has_team(); }

}  // namespace opweave
