#pragma once

#include "opweave/extend/fields.hpp"
#include "opweave/policy.hpp"

namespace opweave {

/// Whether an entry of `deny` keeps an operator in f32. "tf32.conv" does so for `conv` and for the
/// operators that are named after it, such as `conv_backward`.
bool denies_tf32(std::string_view entry, std::string_view operator_name);

/// The part of a Policy that planning may depend on: run-time fields hold their defaults.
class PlanningPolicy {
 public:
  explicit PlanningPolicy(Policy policy, bool has_team = true)
      : policy_(std::move(policy)), has_team_(has_team) {
    policy_schema().hide_run_time_fields(&policy_);
    policy_schema().encode(&policy_, key_);
    // The default adds nothing, so that stored keys stay valid.
    if (!has_team) key_.add("no team");
    exact_ = policy_;
    exact_.precision = Precision::f32;
  }

  const Policy& get() const { return policy_; }
  /// The policy as one operator's kernels see it: in f32 if `deny` forbids it TF32.
  const Policy& for_operator(std::string_view name) const;
  /// See Problem::has_team.
  bool has_team() const { return has_team_; }
  const Key& key() const { return key_; }

 private:
  Policy policy_;
  Policy exact_;
  bool has_team_;
  Key key_;
};

}  // namespace opweave
