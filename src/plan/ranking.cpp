#include "plan/ranking.hpp"

#include <algorithm>

#include "core/diagnostics.hpp"
#include "core/names.hpp"
#include "core/system/fork_safety.hpp"

namespace opweave {
namespace {

bool is_out_of_memory(const Ranking::Place& place) {
  return place.failure && place.failure->code() == ErrorCode::out_of_memory;
}

}  // namespace

bool Ranking::Place::is_broken() const {
  return failure && failure->code() != ErrorCode::unsupported &&
         failure->code() != ErrorCode::overflow && !is_out_of_memory(*this);
}

bool is_listed(const std::vector<std::string>& names, const Candidate& candidate) {
  const std::string& kernel = candidate.kernel->name;
  return std::ranges::any_of(names, [&](const std::string& name) {
    const bool ends_a_part =
        name.size() == kernel.size() || (name.size() < kernel.size() && kernel[name.size()] == '.');
    return (ends_a_part && is_same_name(kernel.substr(0, name.size()), name)) ||
           is_same_name(to_string(candidate), name);
  });
}

Ranking Ranking::guess(const Problem& problem) {
  // Kernels decline by throwing, and unwinding takes a lock of the dynamic loader's, which a child
  // forked in that moment would find locked for ever.
  const ForkHold no_forks;
  const Policy& policy = problem.policy();
  const auto is_preferred = [&](const Place& place) {
    return policy.only.empty() || is_listed(policy.only, place.candidate);
  };
  // Views, freeze and conversions run `copy` implicitly, so `only` merely orders the kernels of
  // `copy` and excludes none.
  const bool is_copy = problem.op->name == "copy";
  const auto is_excluded = [&](const Place& place) {
    return is_listed(policy.deny, place.candidate) || (!is_preferred(place) && !is_copy);
  };
  const auto excluded = [] { return Error(ErrorCode::unsupported, "the policy excludes it"); };
  const std::optional<Problem> dense = without_gaps(problem);
  const std::vector<const Kernel*> kernels = kernels_of(problem.op->name);
  Ranking ranking;
  ranking.places.reserve(kernels.size());
  for (const Kernel* kernel : kernels) {
    if (kernel->device != problem.device.type) continue;
    std::vector<std::string> variants(1);
    try {
      if (kernel->variants) variants = kernel->variants(dense ? *dense : problem);
    } catch (const std::exception&) {
      // A lack of memory must be retried later, which is impossible if the ranking lacks the
      // variants.
      if (current_error().code() == ErrorCode::out_of_memory) throw;
      Place& place = ranking.places.emplace_back(Candidate{kernel, ""});
      place.failure = is_excluded(place) ? excluded() : current_error();
      continue;
    }
    for (std::string& variant : variants) {
      Place& place = ranking.places.emplace_back(Candidate{kernel, std::move(variant)});
      if (is_excluded(place)) place.failure = excluded();
    }
  }
  if (is_copy) std::ranges::stable_partition(ranking.places, is_preferred);
  if (kernels.empty()) decline(problem.op->name, ": it has no kernel");
  if (ranking.places.empty()) {
    fail(ErrorCode::device, problem.op->name, ": the operands are on ", problem.device,
         ", for which this build has no kernel");
  }
  return ranking;
}

Route Ranking::build_best(const Problem& problem) {
  const ForkHold no_forks;
  for (Place& place : places) {
    if (!place.failure) {
      try {
        return build_route(problem, place.candidate, place.serialized);
      } catch (const std::exception&) {
        place.failure = current_error();
      }
    }
    // Another kernel would give other bits, and only on some runs.
    if (problem.policy().deterministic && is_out_of_memory(place)) break;
  }
  const bool broke = std::ranges::any_of(places, &Place::is_broken);
  fail(lacked_memory() ? ErrorCode::out_of_memory
       : broke         ? ErrorCode::internal
                       : ErrorCode::unsupported,
       problem.op->name, ": no kernel can run ", problem, reasons());
}

void Ranking::mark_failed(const Candidate& candidate, const Error& error) {
  std::ranges::find(places, candidate, &Place::candidate)->failure = error;
}

bool Ranking::lacked_memory() const { return std::ranges::any_of(places, is_out_of_memory); }

void Ranking::forgive_lack_of_memory() {
  for (Place& place : places) {
    if (is_out_of_memory(place)) place.failure.reset();
  }
}

std::vector<Explanation::Rejection> Ranking::rejections() const {
  std::vector<Explanation::Rejection> result;
  for (const Place& place : places) {
    if (place.failure) result.push_back({to_string(place.candidate), place.failure->what()});
  }
  return result;
}

std::string Ranking::reasons() const {
  std::string lines;
  for (const auto& [kernel, reason] : rejections()) lines += text("\n  ", kernel, ": ", reason);
  return lines;
}

std::vector<Explanation::Timing> Ranking::timings() const {
  std::vector<Explanation::Timing> result;
  for (const Place& place : places) {
    if (place.seconds) result.push_back({to_string(place.candidate), *place.seconds});
  }
  return result;
}

}  // namespace opweave
