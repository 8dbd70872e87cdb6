#include "plan/tuning/tuner.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

#include "core/diagnostics.hpp"
#include "core/system/fork_safety.hpp"
#include "plan/output_planner.hpp"
#include "plan/tuning/tolerance.hpp"

namespace opweave {
namespace {

using Place = Ranking::Place;

constexpr int kLeastSamples = 3;
constexpr int kMostSamples = 15;
/// Another candidate replaces the guessed one only if it takes less than this share of its time, so
/// that noise does not decide.
constexpr double kMargin = 0.97;
/// Up to these sizes the reference takes less than about a second.
constexpr double kReferenceFlops = 0x1p31;
constexpr std::int64_t kReferenceElements = 1 << 23;

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool reference_is_affordable(const Problem& problem) {
  std::int64_t elements = 0;
  for (const Problem::Input& input : problem.inputs)
    elements += input.descriptor ? input.descriptor.size() : 0;
  for (const Problem::Result& output : problem.outputs)
    elements += output.spec ? output.spec->shape.product() : 0;
  return elements <= kReferenceElements &&
         (!problem.op->flops || problem.op->flops(problem) <= kReferenceFlops);
}

std::optional<std::string> first_mismatch(const Problem& problem, const Plan& plan,
                                          const OutputValues& actual, Expectation& expected) {
  for (int i = 0; i < std::ssize(actual); ++i) {
    if (!problem.wants(i)) continue;
    if (const auto wrong = expected.mismatch(problem, plan, i, actual[i]))
      return text("in ", problem.output_name(i), ", ", *wrong);
  }
  return std::nullopt;
}

/// The least time of several runs, since noise only ever adds time. Sampling stops at `share_ends`,
/// the end of this candidate's share of the budget, but goes on to `budget_ends` while there are
/// fewer than kLeastSamples.
double measure(Trial& trial, double share_ends, double budget_ends) {
  double best = std::numeric_limits<double>::infinity();
  for (int sample = 1; sample <= kMostSamples; ++sample) {
    const double start = tuning_clock();
    const std::optional<double> on_device = trial.run();
    const double end = tuning_clock();
    best = std::min(best, on_device.value_or(end - start));
    if (end >= (sample < kLeastSamples ? budget_ends : share_ends)) break;
  }
  return best;
}

struct Contender {
  Place* place;
  Route route;
};

bool copies_on_every_call(const Problem& problem, const Route& route) {
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (route.staging[i] && !problem.inputs[i].frozen) return true;
  }
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    if (plan_output_when_apart(problem, route, i).needs_temporary()) return true;
  }
  return false;
}

/// Whether the challenger may compete with the guess. Tuning must change a call's speed and nothing
/// else, and a result in another layout would also change the keys of the calls that follow.
bool may_replace(const Problem& problem, const Route& guess, const Route& challenger) {
  return std::ranges::equal(guess.deliveries, challenger.deliveries, {}, &Route::Delivery::fresh,
                            &Route::Delivery::fresh) &&
         !(problem.policy().strict && copies_on_every_call(problem, challenger));
}

/// Records the exception being handled as the candidate's failure. A lack of memory or bad data
/// says nothing about the candidate, so those are rethrown.
void mark_failed_or_rethrow(Place& place) {
  const Error error = current_error();
  const bool own = error.code() == ErrorCode::internal || error.code() == ErrorCode::mismatch ||
                   error.code() == ErrorCode::unsupported;
  if (!own) throw Error(error);
  place.failure = error;
  if (error.code() == ErrorCode::internal)
    warn(text(place.candidate, " failed while it was being tuned: ", error.what()));
}

std::vector<Contender> build_contenders(const Problem& problem, Ranking& ranking) {
  const ForkHold no_forks;
  std::vector<Contender> contenders;
  for (Place& place : ranking.places) {
    place.seconds.reset();
    if (place.failure || place.candidate.kernel->is_reference) continue;
    try {
      Route route = build_route(problem, place.candidate, place.serialized);
      if (contenders.empty() || may_replace(problem, contenders.front().route, route))
        contenders.push_back({&place, std::move(route)});
    } catch (const std::exception&) {
      mark_failed_or_rethrow(place);
    }
  }
  return contenders;
}

/// Checks and times the contenders in order. Gives false if the budget ran out before the last.
bool time_contenders(const Problem& problem, const Sample& sample, double budget_seconds,
                     const std::vector<Contender>& contenders) {
  // If there is no reference or it is too slow, results are compared with those of the first
  // candidate, which is the one that runs without tuning.
  std::optional<Expectation> expected =
      reference_is_affordable(problem) ? expectation_of(problem, sample) : std::nullopt;
  double budget_ends = tuning_clock() + budget_seconds;
  bool timed_any = false;
  auto left = static_cast<double>(contenders.size());
  for (const auto& [place, route] : contenders) {
    double start = tuning_clock();
    if (timed_any && start >= budget_ends) return false;
    try {
      Trial trial(problem, route, sample);
      trial.run();
      if (expected) {
        // The check may run the reference again, which is not part of the budget.
        const double check_starts = tuning_clock();
        const auto wrong = first_mismatch(problem, route.plan, trial.values(), *expected);
        const double checking = tuning_clock() - check_starts;
        start += checking;
        budget_ends += checking;
        if (wrong) fail(ErrorCode::mismatch, "its numbers are off: ", *wrong);
      } else {
        expected.emplace(trial.values());
      }
      place->seconds = measure(trial, start + ((budget_ends - start) / left), budget_ends);
      timed_any = true;
    } catch (const std::exception&) {
      mark_failed_or_rethrow(*place);
    }
    --left;
  }
  return true;
}

void put_fastest_first(Ranking& ranking) {
  const auto guess = std::ranges::find_if(
      ranking.places, [](const Place& place) { return place.seconds.has_value(); });
  if (guess == ranking.places.end()) return;
  const Candidate favourite = guess->candidate;
  std::ranges::stable_sort(ranking.places, {}, [&](const Place& place) {
    return place.seconds.value_or(std::numeric_limits<double>::infinity()) *
           (place.candidate == favourite ? kMargin : 1);
  });
}

}  // namespace

thread_local double (*tuning_clock)() = steady_seconds;

bool tune(const Problem& problem, const Sample& sample, double budget_seconds, Ranking& ranking) {
  Ranking tuned = ranking;
  tuned.forgive_lack_of_memory();
  tuned.tuned_for = std::numeric_limits<double>::infinity();
  try {
    tuned.list_all(problem);
    const std::vector<Contender> contenders = build_contenders(problem, tuned);
    if (contenders.size() > 1) {
      if (!time_contenders(problem, sample, budget_seconds, contenders))
        tuned.tuned_for = budget_seconds;
      // If every candidate is off, the data is ill-conditioned.
      if (tuned.timings().empty()) return false;
    }
  } catch (const std::exception&) {
    // Tuning gives up quietly. The call itself needs less memory, and it reports bad data to its
    // own caller alone, not to the threads that wait for this plan.
    return false;
  }
  put_fastest_first(tuned);
  ranking = std::move(tuned);
  return !ranking.timings().empty();
}

}  // namespace opweave
