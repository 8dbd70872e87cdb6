#include "opweave/policy.hpp"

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
      field("winograd_limit", &Policy::winograd_limit)));
  return *schema;
}

const Policy& Problem::policy() const { return planning->get(); }
bool Problem::has_team() const { return planning->has_team(); }

}  // namespace opweave
