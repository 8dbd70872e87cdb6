#pragma once

#include "opweave/extend/fields.hpp"
#include "opweave/policy.hpp"

namespace opweave {

/// The part of a Policy that planning may depend on: run-time fields hold their defaults.
class PlanningPolicy {
 public:
  explicit PlanningPolicy(Policy policy) : policy_(std::move(policy)) {
    policy_schema().hide_run_time_fields(&policy_);
    policy_schema().encode(&policy_, key_);
  }

  const Policy& get() const { return policy_; }
  const Key& key() const { return key_; }

 private:
  Policy policy_;
  Key key_;
};

}  // namespace opweave
