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
    /// It failed by a fault of its own, and did not just decline or lack memory.
    bool is_broken() const;

    Candidate candidate;
    std::optional<double> seconds = {};
    /// Why it does not run. Only `out_of_memory` is forgiven later.
    std::optional<Error> failure = {};
    /// Its plan as the store had it.
    std::shared_ptr<const std::string> serialized = {};
  };

  /// In the order of the kernels and their variants, with no timing.
  static Ranking guess(const Problem& problem);

  /// The route of the first candidate that has not failed and builds. Those that do not build get
  /// their failure. If none is left, the error gives every reason.
  Route build_best(const Problem& problem);

  void mark_failed(const Candidate& candidate, const Error& error);
  bool lacked_memory() const;
  void forgive_lack_of_memory();

  std::vector<Explanation::Rejection> rejections() const;
  /// A line for each failure.
  std::string reasons() const;
  std::vector<Explanation::Timing> timings() const;

  std::vector<Place> places;
  /// Nothing for a guess. Otherwise more tuning than this many seconds might change the order:
  /// infinity if every candidate has had its turn.
  std::optional<double> tuned_for = {};
};

/// Whether one of a policy's lists of kernels names the candidate.
bool is_listed(const std::vector<std::string>& names, const Candidate& candidate);

}  // namespace opweave
