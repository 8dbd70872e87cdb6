#pragma once

#include <array>
#include <optional>

#include "ops/attention/attention.hpp"
#include "ops/attention/cached_attention.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave {

/// What the devices' plans of `cached_attention` share. Each device first writes the rotated query
/// to the workspace, and the new keys and values into the caches. Its kernel for `attention` then
/// reads those three.
class CachedAttentionSteps {
 public:
  /// Plans `attention` for this geometry, with no check of the lengths.
  using Planner = Plan (*)(const Problem&, const AttentionGeometry&);
  /// Where the new tokens go. Each array is indexed by kQuery, kKey and kValue.
  using Targets = std::array<std::byte*, 3>;

  /// Sets the plan's layouts and workspace. Every operand is strided, and the caches' last axes are
  /// contiguous.
  CachedAttentionSteps(const Problem& problem, Plan& plan, Planner planner);

  const Descriptor& layout(int target) const { return layouts_[target]; }
  Targets targets(const Arguments& arguments) const;
  /// Whether the cache for kKey or kValue is not updated in place, and so has to be copied first.
  bool needs_copy(const Arguments& arguments, int target) const;
  /// Runs the attention, unless its result is skipped.
  void attend(const Arguments& arguments) const;

 private:
  std::array<Descriptor, 3> layouts_;
  /// For the query, and for a cache that is skipped: its offset in the workspace.
  std::array<std::optional<std::int64_t>, 3> offsets_;
  bool grows_;
  std::optional<Plan> attention_;
};

}  // namespace opweave
