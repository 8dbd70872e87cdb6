#include "plan/stored_plans.hpp"

#include <algorithm>
#include <bit>

#include "core/warn.hpp"
#include "plan/backends.hpp"
#include "plan/record.hpp"

namespace opweave {
namespace {

constexpr std::string_view kKind = "plan";

/// The payload: the problem in words, how long it was tuned for, then each candidate that was timed
/// or found wrong, then the serialized plan of the one that runs.
struct Decision {
  struct Verdict {
    std::string candidate;
    double seconds;
    std::string why_wrong;
  };

  std::string encode() const {
    ByteWriter writer;
    writer.string(problem);
    writer.number(std::bit_cast<std::uint64_t>(tuned_for));
    writer.number(verdicts.size());
    for (const auto& [candidate, seconds, why_wrong] : verdicts) {
      writer.string(candidate);
      writer.number(std::bit_cast<std::uint64_t>(seconds));
      writer.string(why_wrong);
    }
    writer.string(serialized_candidate);
    writer.string(serialized);
    return writer.bytes;
  }

  static Decision decode(const Record& record) {
    if (record.kind != kKind) fail(ErrorCode::store, "it is not a plan");
    ByteReader reader(record.payload);
    Decision decision{std::string(reader.string()), std::bit_cast<double>(reader.number())};
    for (std::uint64_t left = reader.number(); left > 0; --left) {
      decision.verdicts.push_back({std::string(reader.string()),
                                   std::bit_cast<double>(reader.number()),
                                   std::string(reader.string())});
    }
    decision.serialized_candidate = reader.string();
    decision.serialized = reader.string();
    return decision;
  }

  std::string problem;
  double tuned_for;
  std::vector<Verdict> verdicts = {};
  std::string serialized_candidate = {};
  std::string serialized = {};
};

Record record_for(const Key& key, Device device) {
  ByteWriter writer;
  for (const std::uint64_t word : key.words()) writer.number(word);
  return {std::string(kKind), fingerprint(device), writer.bytes};
}

bool attach_serialized(const Decision& decision, Ranking& ranking) {
  const auto place = std::ranges::find(ranking.places, decision.serialized_candidate,
                                       [](const auto& p) { return to_string(p.candidate); });
  if (place == ranking.places.end()) return false;
  place->serialized = std::make_shared<const std::string>(decision.serialized);
  return true;
}

bool apply_order(const Decision& decision, Ranking& ranking) {
  Ranking ordered{.places = ranking.places, .tuned_for = decision.tuned_for};
  auto next = ordered.places.begin();
  for (const Decision::Verdict& verdict : decision.verdicts) {
    const auto place = std::find_if(next, ordered.places.end(), [&](const Ranking::Place& p) {
      return to_string(p.candidate) == verdict.candidate;
    });
    if (place == ordered.places.end()) continue;
    if (verdict.why_wrong.empty()) {
      place->seconds = verdict.seconds;
      std::rotate(next++, place, place + 1);
    } else {
      place->failure = Error(ErrorCode::mismatch, verdict.why_wrong);
    }
  }
  // None of the kernels that were timed exists any more.
  if (next == ordered.places.begin()) return false;
  ranking = std::move(ordered);
  return true;
}

}  // namespace

Store::Store() {
  static std::atomic<std::uint64_t> last_id = 0;
  id_ = ++last_id;
}

bool StoredPlans::load(const Key& key, Device device, Ranking& ranking) const {
  const Record wanted = record_for(key, device);
  try {
    const std::optional<std::string> bytes = store_.load(wanted.name());
    if (!bytes) return false;
    const Record found = Record::decode(*bytes);
    if (found.key != wanted.key || found.fingerprint != wanted.fingerprint) {
      fail(ErrorCode::store, "it is for another problem or machine");
    }
    const Decision decision = Decision::decode(found);
    const bool attached = attach_serialized(decision, ranking);
    return apply_order(decision, ranking) || attached;
  } catch (const std::exception& error) {
    if (!store_.warned_of_loading_.exchange(true)) {
      warn(
          text("ignoring entry ", wanted.name(), " of ", store_.description(), ": ", error.what()));
    }
    return false;
  }
}

void StoredPlans::save(const Key& key, const Problem& problem, const PlanEntry& entry) const {
  const Ranking& ranking = entry.ranking();
  Decision decision{to_string(problem), ranking.tuned_for.value_or(0)};
  for (const auto& [candidate, seconds, failure, loaded] : ranking.places) {
    const bool wrong = failure && failure->code() == ErrorCode::mismatch;
    if (seconds || wrong)
      decision.verdicts.push_back(
          {to_string(candidate), seconds.value_or(0), wrong ? failure->what() : ""});
  }
  if (const Route& route = entry.route(); route.plan.serialized) {
    decision.serialized_candidate = to_string(route.candidate);
    decision.serialized = *route.plan.serialized;
  }
  Record record = record_for(key, problem.device);
  record.payload = decision.encode();
  try {
    store_.save(record.name(), record.encode());
  } catch (const std::exception& error) {
    if (!store_.warned_of_saving_.exchange(true)) {
      warn(text("tuned plans are not being saved to ", store_.description(), ": ", error.what()));
    }
  }
}

StoredPlan inspect_entry(std::string_view bytes) {
  const Record record = Record::decode(bytes);
  const Decision decision = Decision::decode(record);
  StoredPlan plan{record.name(),
                  decision.problem,
                  record.fingerprint,
                  is_fingerprint_here(record.fingerprint),
                  {},
                  decision.serialized_candidate};
  for (const auto& [candidate, seconds, why_wrong] : decision.verdicts) {
    if (why_wrong.empty()) plan.timings.push_back({candidate, seconds});
  }
  return plan;
}

}  // namespace opweave
