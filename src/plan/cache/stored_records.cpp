#include "plan/cache/stored_records.hpp"

#include "core/diagnostics.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {

Store::Store() {
  static std::atomic<std::uint64_t> last_id = 0;
  id_ = ++last_id;
}

bool StoredRecords::load(const Record& wanted, const std::function<bool(ByteReader&)>& use) const {
  try {
    const std::optional<std::string> bytes = store_.load(wanted.name());
    if (!bytes) return false;
    const Record found = Record::decode(*bytes);
    if (found.kind != wanted.kind || found.key != wanted.key ||
        found.fingerprint != wanted.fingerprint) {
      fail(ErrorCode::store, "it is for another problem or machine");
    }
    ByteReader payload(found.payload);
    return use(payload);
  } catch (const std::exception& error) {
    if (!store_.warned_of_loading_.exchange(true)) {
      warn(
          text("ignoring entry ", wanted.name(), " of ", store_.description(), ": ", error.what()));
    }
    return false;
  }
}

void StoredRecords::save(const Record& record) const {
  try {
    store_.save(record.name(), record.encode());
  } catch (const std::exception& error) {
    if (!store_.warned_of_saving_.exchange(true)) {
      warn(text("tuned plans are not being saved to ", store_.description(), ": ", error.what()));
    }
  }
}

}  // namespace opweave
