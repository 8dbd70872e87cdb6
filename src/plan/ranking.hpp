#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opweave/explain.hpp"
#include "plan/route.hpp"

namespace opweave {

/// A problem's candidates, the best first, with what is known of each.
struct Ranking {
  /// How much a kernel with a `best_guess` has been asked. Until that is `all`, one place stands
  /// for the variants that it has not named yet.
  enum class Asked : std::uint8_t { nothing, best_guess, all };

  struct Place {
    /// Whether the candidate failed by a fault of its own, and did not just decline or lack memory.
    bool is_broken() const;

    Candidate candidate;
    std::optional<double> seconds = {};
    /// Why the candidate does not run. Only one that failed with `out_of_memory` is tried again.
    std::optional<Error> failure = {};
    /// The candidate's serialized plan, if the store had one.
    std::shared_ptr<const std::string> serialized = {};
    Asked asked = Asked::all;
  };

  /// Ranks the candidates in the order of the kernels and their variants, with no timing.
  static Ranking guess(const Problem& problem);
  /// Asks every kernel for all its variants, so that each has a place.
  void list_all(const Problem& problem);
  /// The position of the candidate with this name. It gets a place if its kernel has not listed its
  /// variants yet, so a stored decision needs no heuristic.
  std::optional<std::size_t> place_of(std::string_view name);
  /// Moves a candidate to the front, or its kernel if that has not listed its variants.
  void prefer(const Candidate& candidate);

  /// Builds the route of the first candidate that has not failed and that builds, and records the
  /// failure of each that does not. If none is left, the error gives every reason.
  Route build_best(const Problem& problem);

  void mark_failed(const Candidate& candidate, const Error& error);
  bool lacked_memory() const;
  void forgive_lack_of_memory();

  std::vector<Explanation::Rejection> rejections() const;
  /// A line for each failure.
  std::string reasons() const;
  std::vector<Explanation::Timing> timings() const;

  std::vector<Place> places;
  /// Empty for a guess. Otherwise the budget in seconds that ran out during tuning, so that a
  /// larger one might change the order; or infinity if every candidate was tried.
  std::optional<double> tuned_for = {};
};

}  // namespace opweave
