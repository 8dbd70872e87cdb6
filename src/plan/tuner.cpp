#include "plan/tuner.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

#include "core/current_error.hpp"
#include "plan/agreement.hpp"

namespace opweave {
namespace {

using Values = std::vector<std::vector<double>>;
using Place = Ranking::Place;

constexpr int kLeastSamples = 3;
constexpr int kMostSamples = 15;
/// A challenger must beat the guess by more than the noise.
constexpr double kMargin = 0.97;
/// Up to here the reference takes less than about a second.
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

void check_numbers(const Problem& problem, const Values& actual, const Values& expected) {
  for (int i = 0; i < std::ssize(actual); ++i) {
    if (!problem.wants(i)) continue;
    if (const auto wrong = disagreement(actual[i], expected[i], tolerance_for(problem, i))) {
      fail(ErrorCode::mismatch, "its numbers are off: in ", problem.output_name(i), ", ", *wrong);
    }
  }
}

/// The least of several samples: noise only ever adds time.
double measure(Trial& trial, double share_ends, double budget_ends) {
  double best = std::numeric_limits<double>::infinity();
  for (int sample = 1; sample <= kMostSamples; ++sample) {
    const double start = tuning_clock();
    trial.run();
    const double end = tuning_clock();
    best = std::min(best, end - start);
    if (end >= (sample < kLeastSamples ? budget_ends : share_ends)) break;
  }
  return best;
}

struct Contender {
  Place* place;
  Route route;
};

std::vector<Contender> build_contenders(const Problem& problem, Ranking& ranking) {
  std::vector<Contender> contenders;
  for (Place& place : ranking.places) {
    if (place.failure || place.candidate.kernel->is_reference) continue;
    try {
      contenders.push_back({&place, build_route(problem, place.candidate)});
    } catch (const std::exception&) {
      place.failure = current_error();
    }
  }
  return contenders;
}

/// Whether the error is the candidate's, as opposed to the caller's data being bad for any kernel.
bool is_candidates_fault(const Error& error) {
  return is_plan_failure(error) || error.code() == ErrorCode::mismatch;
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
  ranking.measured = true;
  const std::vector<Contender> contenders = build_contenders(problem, ranking);
  if (contenders.size() < 2) return false;

  // Failing the reference, the judge is the first candidate: the one that runs without tuning.
  std::optional<Values> expected =
      reference_is_affordable(problem) ? reference_values(problem, sample) : std::nullopt;
  const double budget_ends = tuning_clock() + budget_seconds;
  bool timed_any = false;
  auto left = static_cast<double>(contenders.size());
  for (const auto& [place, route] : contenders) {
    const double start = tuning_clock();
    if (timed_any && start >= budget_ends) break;
    try {
      Trial trial(problem, route, sample);
      trial.run();
      if (expected) {
        check_numbers(problem, trial.values(), *expected);
      } else {
        expected = trial.values();
      }
      place->seconds = measure(trial, start + ((budget_ends - start) / left), budget_ends);
      timed_any = true;
    } catch (const std::exception&) {
      if (!is_candidates_fault(current_error())) throw;
      place->failure = current_error();
    }
    --left;
  }

  // If every candidate is off, the data is ill-conditioned and says nothing of the kernels.
  for (const auto& [place, route] : contenders) {
    if (!timed_any && place->failure && place->failure->code() == ErrorCode::mismatch)
      place->failure.reset();
  }
  put_fastest_first(ranking);
  return true;
}

}  // namespace opweave
