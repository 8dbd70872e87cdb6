#pragma once

#include <span>
#include <string>

#include "core/layout/region_index.hpp"
#include "plan/route.hpp"

/// How each result reaches its destination. This is the only place that decides it, from addresses,
/// layouts and what the plan can do. The functions are pure.
namespace opweave {

struct OutputDecision {
  enum class Reason : std::uint8_t {
    not_wanted,
    new_memory,
    no_overlap,
    overwrites_input,
    other_layout,
    cannot_accumulate,
    overlaps_input,
  };

  Action action = Action::nothing;
  Reason reason = Reason::not_wanted;
  int input = -1;  ///< The input that the reason speaks of.

  bool needs_temporary() const { return action == Action::copy_back || action == Action::add_back; }
};

/// Rejects a destination of the wrong dtype or shape, or one that overlaps itself. The problem has
/// all that this needs, so it runs once for each key.
void check_destination(const Problem& problem, int output);

/// Rejects destinations that overlap each other. An output with none has an empty Region.
/// `index` is only room to work in.
void check_apart(const Problem& problem, std::span<const Region> destinations, RegionIndex& index);

/// `inputs` is the memory that the kernel itself reads: a staged input is an empty Region.
OutputDecision plan_output(const Problem& problem, const Route& route, int output,
                           Region destination, std::span<const Region> inputs);

/// Whether the output takes a temporary even if it overlaps no input.
bool needs_temporary_when_apart(const Problem& problem, const Route& route, int output);

/// Whether the decision's temporary would be mostly gaps, so that the output is better planned as
/// `compact`.
bool wants_compact_temporary(const OutputDecision& decision, const Route& route, int output);

/// The decision's reason, for `explain` and for strict errors.
std::string reason_for(const OutputDecision& decision, const Problem& problem, const Route& route,
                       int output);

}  // namespace opweave
