#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opweave/explain.hpp"
#include "plan/route.hpp"

namespace opweave {

/// A problem's candidates, the best first, with what is known of each.
struct Ranking {
  struct Place {
    /// Whether the candidate failed by a fault of its own, and did not just decline or lack memory.
    bool is_broken() const;

    Candidate candidate;
    std::optional<double> seconds = {};
    /// Why the candidate does not run. Only one that failed with `out_of_memory` is tried again.
    std::optional<Error> failure = {};
    /// The candidate's serialized plan, if the store had one.
    std::shared_ptr<const std::string> serialized = {};
  };

  /// Ranks the candidates in the order of the kernels and their variants, with no timing.
  static Ranking guess(const Problem& problem);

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

/// Whether one of a policy's lists of kernels names the candidate.
bool is_listed(const std::vector<std::string>& names, const Candidate& candidate);

}  // namespace opweave
