#include "plan/ranking.hpp"

#include <algorithm>

#include "core/diagnostics.hpp"
#include "core/names.hpp"
#include "core/system/fork_safety.hpp"
#include "plan/kernel_names.hpp"
#include "plan/shown_problem.hpp"

namespace opweave {
namespace {

bool is_out_of_memory(const Ranking::Place& place) {
  return place.failure && place.failure->code() == ErrorCode::out_of_memory;
}

bool is_listed(const std::vector<std::string>& entries, const Candidate& candidate) {
  return lists_kernel(entries, candidate.kernel->name) ||
         std::ranges::any_of(entries, [&](const std::string& entry) {
           return is_same_name(to_string(candidate), entry);
         });
}

bool is_preferred(const Policy& policy, const Candidate& candidate) {
  return policy.only.empty() || is_listed(policy.only, candidate);
}

// Views, freeze and conversions run `copy` implicitly, so `only` merely orders the kernels of
// `copy` and excludes none.
bool is_copy(const Problem& problem) { return problem.op->name == "copy"; }

/// A candidate's place, which has failed already if the policy excludes it.
Ranking::Place place_for(const Problem& problem, Candidate candidate) {
  const Policy& policy = problem.policy();
  Ranking::Place place{std::move(candidate)};
  if (is_listed(policy.deny, place.candidate) ||
      (!is_preferred(policy, place.candidate) && !is_copy(problem)))
    place.failure = Error(ErrorCode::unsupported, "the policy excludes it");
  return place;
}

/// Asks a kernel for its variants or only for its best guess, and appends their places. If it has
/// none, one failed place gives the reason.
void ask(const Problem& problem, const Kernel& kernel, Ranking::Asked what,
         std::vector<Ranking::Place>& places) {
  std::vector<std::string> variants(1);
  try {
    if (kernel.variants) {
      const std::optional<Problem> changed = as_shown_to(kernel, problem);
      const Problem& shown = changed ? *changed : problem;
      variants = what == Ranking::Asked::all ? kernel.variants(shown)
                                             : std::vector{kernel.best_guess(shown)};
    }
  } catch (const std::exception&) {
    // A lack of memory must be retried later, which is impossible if the ranking lacks the
    // variants.
    if (current_error().code() == ErrorCode::out_of_memory) throw;
    Ranking::Place& place = places.emplace_back(place_for(problem, {&kernel, ""}));
    if (!place.failure) place.failure = current_error();
    return;
  }
  for (std::string& variant : variants)
    places.push_back(place_for(problem, {&kernel, std::move(variant)}));
}

/// Replaces the place that stands for a kernel's remaining variants with those that it names now.
void expand(const Problem& problem, Ranking::Asked what, std::vector<Ranking::Place>& places,
            std::size_t position) {
  const Kernel& kernel = *places[position].candidate.kernel;
  std::vector<Ranking::Place> named;
  ask(problem, kernel, what, named);
  const bool has_more = what != Ranking::Asked::all && !named.front().failure;
  const auto next = places.erase(places.begin() + static_cast<std::ptrdiff_t>(position));
  std::erase_if(named, [&](const Ranking::Place& place) {
    return std::ranges::count(places, place.candidate, &Ranking::Place::candidate) > 0;
  });
  if (has_more) named.push_back({.candidate = {&kernel, ""}, .asked = what});
  places.insert(next, named.begin(), named.end());
}

}  // namespace

bool Ranking::Place::is_broken() const {
  return failure && failure->code() != ErrorCode::unsupported &&
         failure->code() != ErrorCode::overflow && !is_out_of_memory(*this);
}

Ranking Ranking::guess(const Problem& problem) {
  // Kernels decline by throwing, and unwinding takes a lock of the dynamic loader's, which a child
  // forked in that moment would find locked for ever.
  const ForkHold no_forks;
  const Policy& policy = problem.policy();
  const std::vector<const Kernel*> kernels = kernels_of(problem.op->name);
  Ranking ranking;
  ranking.places.reserve(kernels.size());
  for (const Kernel* kernel : kernels) {
    if (kernel->device != problem.device.type) continue;
    if (!kernel->best_guess || lists_a_variant(policy.only, kernel->name) ||
        lists_a_variant(policy.deny, kernel->name)) {
      ask(problem, *kernel, Asked::all, ranking.places);
      continue;
    }
    Place& place = ranking.places.emplace_back(place_for(problem, {kernel, ""}));
    if (!place.failure) place.asked = Asked::nothing;
  }
  if (is_copy(problem)) {
    std::ranges::stable_partition(
        ranking.places, [&](const Place& place) { return is_preferred(policy, place.candidate); });
  }
  if (kernels.empty()) decline(problem.op->name, ": it has no kernel");
  if (ranking.places.empty()) {
    fail(ErrorCode::device, problem.op->name, ": the operands are on ", problem.device,
         ", for which this build has no kernel");
  }
  return ranking;
}

void Ranking::list_all(const Problem& problem) {
  const ForkHold no_forks;
  for (std::size_t i = 0; i < places.size(); ++i) {
    while (i < places.size() && places[i].asked != Asked::all)
      expand(problem, Asked::all, places, i);
  }
}

std::optional<std::size_t> Ranking::place_of(std::string_view name) {
  auto place = std::ranges::find_if(places, [&](const Place& p) {
    return p.asked == Asked::all && to_string(p.candidate) == name;
  });
  if (place != places.end()) return place - places.begin();
  const std::size_t slash = name.find('/');
  place = std::ranges::find_if(places, [&](const Place& p) {
    return p.asked != Asked::all && p.candidate.kernel->name == name.substr(0, slash);
  });
  if (place == places.end() || slash == std::string_view::npos) return std::nullopt;
  place =
      places.insert(place, Place{{place->candidate.kernel, std::string(name.substr(slash + 1))}});
  return place - places.begin();
}

void Ranking::prefer(const Candidate& candidate) {
  const auto found = std::ranges::find_if(places, [&](const Place& place) {
    return place.asked == Asked::all ? place.candidate == candidate
                                     : place.candidate.kernel == candidate.kernel;
  });
  if (found != places.end()) std::rotate(places.begin(), found, found + 1);
}

Route Ranking::build_best(const Problem& problem) {
  const ForkHold no_forks;
  for (std::size_t i = 0; i < places.size();) {
    if (const Asked asked = places[i].asked; asked != Asked::all) {
      expand(problem, asked == Asked::nothing ? Asked::best_guess : Asked::all, places, i);
      continue;
    }
    Place& place = places[i++];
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
