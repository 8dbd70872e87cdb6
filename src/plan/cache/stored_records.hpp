#pragma once

#include <functional>

#include "opweave/device.hpp"
#include "opweave/store.hpp"
#include "plan/cache/record.hpp"

namespace opweave {

/// Records of any kind in a Store. Whatever goes wrong is a miss, and the store's first trouble
/// with loading and its first with saving are warnings. Each payload begins with a string for
/// people.
class StoredRecords {
 public:
  explicit StoredRecords(Store& store) : store_(store) {}

  /// Never 0, and never that of another store.
  std::uint64_t id() const { return store_.id_; }

  /// If the store has `wanted`, gives what `use` makes of its payload. Otherwise false.
  bool load(const Record& wanted, const std::function<bool(ByteReader&)>& use) const;
  void save(const Record& record) const;

 private:
  Store& store_;
};

}  // namespace opweave
