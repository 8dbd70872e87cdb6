#include "opweave/policy.hpp"

#include "opweave/extend/fields.hpp"
#include "opweave/extend/problem.hpp"

namespace opweave {

std::span<const std::string_view> choices(Precision) {
  static constexpr std::string_view kNames[] = {"f32", "tf32", "bf16"};
  return kNames;
}

const Schema& policy_schema() {
  static const auto* const schema = new Schema(
      schema_of(field("threads", &Policy::threads), field("precision", &Policy::precision),
                field("allow_opaque", &Policy::allow_opaque), run_time("strict", &Policy::strict),
                run_time("scratch_limit", &Policy::scratch_limit), field("only", &Policy::only),
                field("deny", &Policy::deny)));
  return *schema;
}

PlanningPolicy::PlanningPolicy(Policy policy) : policy_(std::move(policy)) {
  policy_schema().hide_run_time_fields(&policy_);
  policy_schema().encode(&policy_, key_);
}

}  // namespace opweave
