#pragma once

#include <span>
#include <string>

#include "core/layout/region_index.hpp"
#include "opweave/array.hpp"
#include "plan/route.hpp"

/// How each result reaches its destination, in an operator's call and in an engine's run. This is
/// the only place that checks destinations, classifies their overlap with the inputs, and chooses
/// between writing directly, in place and through a temporary. The functions are pure.
namespace opweave {

/// How errors speak of the outputs of a call or a run.
struct OutputNames {
  std::string of(int output) const;

  std::string_view owner = "run";
  /// Null for an engine's outputs, which go by their numbers.
  const Problem* problem = nullptr;
};

inline OutputNames names_in(const Problem& problem) { return {problem.op->name, &problem}; }

/// Rejects a destination of the wrong dtype or shape, or one that overlaps itself.
void check_destination(OutputNames names, int output, const Descriptor& destination,
                       const Spec& result);
/// The same for a problem's output, if it has a destination. It runs once for each key.
void check_destination(const Problem& problem, int output);
void check_writable(OutputNames names, int output, const Array& destination);
/// Rejects destinations that overlap each other. An output with none has an empty Region.
/// `index` is only scratch space.
void check_apart(OutputNames names, std::span<const Region> destinations, RegionIndex& index);

/// How a destination overlaps the inputs.
struct Aliasing {
  enum class Kind : std::uint8_t {
    apart,
    exact,  ///< It has the very elements of one input, and overlaps no other.
    partial,
  };

  friend bool operator==(const Aliasing&, const Aliasing&) = default;

  Kind kind = Kind::apart;
  /// For `exact`, that input.
  int input = -1;
};

/// `index` holds `inputs`.
Aliasing aliasing_of(Region destination, std::span<const Region> inputs, const RegionIndex& index);

/// The best that a request and an overlap allow, whichever kernel runs.
Action best_action(Request request, Aliasing::Kind aliasing);
/// How a result gets from a temporary to its destination.
Action action_from_temporary(Request request);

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

/// `inputs` is the memory that the kernel itself reads: a staged input is an empty Region.
OutputDecision plan_output(const Problem& problem, const Route& route, int output,
                           Region destination, std::span<const Region> inputs);

/// The decision for an output that overlaps no input.
OutputDecision plan_output_when_apart(const Problem& problem, const Route& route, int output);

/// Whether the decision's temporary would be mostly gaps, so that the output is better planned as
/// `compact`.
bool wants_compact_temporary(const OutputDecision& decision, const Route& route, int output);

/// The decision's reason, for `explain` and for strict errors.
std::string reason_for(const OutputDecision& decision, const Problem& problem, const Route& route,
                       int output);

}  // namespace opweave
