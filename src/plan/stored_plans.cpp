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
/// or found wrong.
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
    return decision;
  }

  std::string problem;
  double tuned_for;
  std::vector<Verdict> verdicts = {};
};

Record record_for(const Key& key) {
  ByteWriter writer;
  for (const std::uint64_t word : key.words()) writer.number(word);
  return {std::string(kKind), fingerprint(), writer.bytes};
}

bool apply(const Decision& decision, Ranking& ranking) {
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

bool StoredPlans::load(const Key& key, Ranking& ranking) const {
  const Record wanted = record_for(key);
  try {
    const std::optional<std::string> bytes = store_.load(wanted.name());
    if (!bytes) return false;
    const Record found = Record::decode(*bytes);
    if (found.key != wanted.key || found.fingerprint != wanted.fingerprint) {
      fail(ErrorCode::store, "it is for another problem or machine");
    }
    return apply(Decision::decode(found), ranking);
  } catch (const std::exception& error) {
    if (!store_.warned_of_loading_.exchange(true)) {
      warn(
          text("ignoring entry ", wanted.name(), " of ", store_.description(), ": ", error.what()));
    }
    return false;
  }
}

void StoredPlans::save(const Key& key, const Problem& problem, const Ranking& ranking) const {
  Decision decision{to_string(problem), ranking.tuned_for.value_or(0)};
  for (const auto& [candidate, seconds, failure] : ranking.places) {
    const bool wrong = failure && failure->code() == ErrorCode::mismatch;
    if (seconds || wrong)
      decision.verdicts.push_back(
          {to_string(candidate), seconds.value_or(0), wrong ? failure->what() : ""});
  }
  Record record = record_for(key);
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
  StoredPlan plan{
      record.name(), decision.problem, record.fingerprint, record.fingerprint == fingerprint(), {}};
  for (const auto& [candidate, seconds, why_wrong] : decision.verdicts) {
    if (why_wrong.empty()) plan.timings.push_back({candidate, seconds});
  }
  return plan;
}

}  // namespace opweave
