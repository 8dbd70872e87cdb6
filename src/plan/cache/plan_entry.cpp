#include "plan/cache/plan_entry.hpp"

#include <algorithm>

#include "core/diagnostics.hpp"
#include "core/system/fork_safety.hpp"

namespace opweave {
namespace {

ForkSafeMutex& ownership_mutex() {
  static auto* const mutex = new ForkSafeMutex;
  return *mutex;
}

/// The first candidate that broke, of those that rank before the one that runs.
const Ranking::Place* first_broken(const Ranking& ranking, const Candidate& running) {
  for (const Ranking::Place& place : ranking.places) {
    if (place.candidate == running) break;
    if (place.is_broken()) return &place;
  }
  return nullptr;
}

}  // namespace

PlanEntry::PlanEntry(const Problem& problem, Ranking candidates, std::int64_t wait)
    : ranking_(std::move(candidates)),
      route_(ranking_.build_best(problem)),
      lacked_memory_(ranking_.lacked_memory()),
      replaces_broken_kernel_(first_broken(ranking_, route_.candidate) != nullptr),
      wait_(wait),
      calls_left_(wait) {
  if (const Ranking::Place* broken = first_broken(ranking_, route_.candidate)) {
    warn(text(broken->candidate, " failed, so ", route_.candidate, " runs ", problem, ": ",
              broken->failure->what()));
  }
  if (!route_.restore_failure.empty()) {
    warn(text("the stored plan of ", route_.candidate,
              " could not be restored, and was built again: ", route_.restore_failure));
  }
}

std::optional<std::string> PlanEntry::fallback(const Problem& problem) const {
  const bool is_reference = route_.candidate.kernel->is_reference;
  if (!is_reference && !replaces_broken_kernel_) return std::nullopt;
  return text("falling back to ", is_reference ? "the reference" : to_string(route_.candidate),
              " for ", problem, ranking_.reasons());
}

void PlanEntry::adopt(std::shared_ptr<void> owned) {
  const std::scoped_lock lock(ownership_mutex());
  if (!retired_) owned_.push_back(std::move(owned));
}

void PlanEntry::disown(const void* owned) {
  const std::scoped_lock lock(ownership_mutex());
  std::erase_if(owned_, [&](const auto& item) { return item.get() == owned; });
}

void PlanEntry::retire() {
  std::vector<std::shared_ptr<void>> released;
  const std::scoped_lock lock(ownership_mutex());
  retired_ = true;
  released.swap(owned_);
}

std::int64_t PlanEntry::bytes() const {
  std::int64_t total = kLeastBytes + route_.plan.footprint;
  for (const auto& staging : route_.staging) total += staging ? staging->footprint : 0;
  for (const auto& delivery : route_.deliveries)
    total += delivery.commit ? delivery.commit->footprint : 0;
  return total;
}

std::shared_ptr<PlanEntry> PlanEntry::after_failure(const Problem& problem,
                                                    const Error& error) const {
  Ranking rest = ranking_;
  rest.mark_failed(route_.candidate, error);
  auto next = std::make_shared<PlanEntry>(problem, std::move(rest), wait_);
  next->synchronized_store = synchronized_store.load();
  return next;
}

std::shared_ptr<PlanEntry> PlanEntry::with_second_chance(const Problem& problem) {
  // In case this throws, or the new entry never takes this one's place.
  calls_left_ = wait_;
  Ranking all = ranking_;
  all.forgive_lack_of_memory();
  auto next =
      std::make_shared<PlanEntry>(problem, std::move(all), std::min(2 * wait_, kLongestWait));
  next->synchronized_store = synchronized_store.load();
  return next;
}

}  // namespace opweave
