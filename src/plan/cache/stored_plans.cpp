#include "plan/cache/stored_plans.hpp"

#include <algorithm>
#include <bit>

#include "plan/backends.hpp"

namespace opweave {
namespace {

constexpr std::string_view kKind = "plan";
/// Raise this when a backend comes to guess better, so that stored guesses are made again.
constexpr std::uint64_t kGuessRevision = 1;

/// The payload: the problem in words, how long it was tuned for, then each candidate that was timed
/// or found wrong, then the serialized plan of the one that runs, then kGuessRevision, which
/// release 0.1 did not write.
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
    writer.number(revision);
    return writer.bytes;
  }

  static Decision decode(ByteReader& reader) {
    Decision decision{std::string(reader.string()), std::bit_cast<double>(reader.number())};
    for (std::uint64_t left = reader.number(); left > 0; --left) {
      decision.verdicts.push_back({std::string(reader.string()),
                                   std::bit_cast<double>(reader.number()),
                                   std::string(reader.string())});
    }
    decision.serialized_candidate = reader.string();
    decision.serialized = reader.string();
    decision.revision = reader.at_end() ? 0 : reader.number();
    return decision;
  }

  std::string problem;
  double tuned_for;
  std::vector<Verdict> verdicts = {};
  std::string serialized_candidate = {};
  std::string serialized = {};
  std::uint64_t revision = kGuessRevision;
};

Record record_for(const Key& key, Device device) {
  ByteWriter writer;
  for (const std::uint64_t word : key.words()) writer.number(word);
  return {std::string(kKind), fingerprint(device), writer.bytes};
}

bool attach_serialized(const Decision& decision, Ranking& ranking) {
  if (decision.verdicts.empty() && decision.revision != kGuessRevision) return false;
  const std::optional<std::size_t> place = ranking.place_of(decision.serialized_candidate);
  if (!place) return false;
  ranking.places[*place].serialized = std::make_shared<const std::string>(decision.serialized);
  return true;
}

bool apply_order(const Decision& decision, Ranking& ranking) {
  Ranking ordered{.places = ranking.places, .tuned_for = decision.tuned_for};
  for (const Decision::Verdict& verdict : decision.verdicts) ordered.place_of(verdict.candidate);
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

bool StoredPlans::load(const Key& key, Device device, Ranking& ranking) const {
  return records_.load(record_for(key, device), [&](ByteReader& payload) {
    const Decision decision = Decision::decode(payload);
    const bool attached = attach_serialized(decision, ranking);
    return apply_order(decision, ranking) || attached;
  });
}

void StoredPlans::save(const Key& key, const Problem& problem, const PlanEntry& entry) const {
  const Ranking& ranking = entry.ranking();
  Decision decision{to_string(problem), ranking.tuned_for.value_or(0)};
  for (const auto& [candidate, seconds, failure, loaded, asked] : ranking.places) {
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
  records_.save(record);
}

StoredEntry inspect_entry(std::string_view bytes) {
  const Record record = Record::decode(bytes);
  ByteReader payload(record.payload);
  const Decision decision =
      record.kind == kKind ? Decision::decode(payload) : Decision{std::string(payload.string()), 0};
  StoredEntry plan{record.name(),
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
