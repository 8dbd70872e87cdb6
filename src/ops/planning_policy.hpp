#pragma once

#include "opweave/extend/fields.hpp"
#include "opweave/policy.hpp"

namespace opweave {

/// The part of a Policy that planning may depend on: run-time fields hold their defaults.
class PlanningPolicy {
 public:
  explicit PlanningPolicy(Policy policy, bool has_team = true)
      : policy_(std::move(policy)), has_team_(has_team) {
    policy_schema().hide_run_time_fields(&policy_);
    policy_schema().encode(&policy_, key_);
    // The default adds nothing, so that stored keys stay valid.
    if (!has_team) key_.add("no team");
  }

  const Policy& get() const { return policy_; }
  /// See Problem::has_team.
  bool has_team() const { return has_team_; }
  const Key& key() const { return key_; }

 private:
  Policy policy_;
  bool has_team_;
  Key key_;
};

}  // namespace opweave
