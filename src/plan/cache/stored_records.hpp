#pragma once

#include <functional>

#include "opweave/device.hpp"
#include "opweave/store.hpp"
#include "plan/cache/record.hpp"

namespace opweave {

/// Loads and saves records of any kind in a Store. Any failure counts as a miss. A store warns only
/// of its first failure to load and its first failure to save. Each payload begins with a
/// human-readable description.
class StoredRecords {
 public:
  explicit StoredRecords(Store& store) : store_(store) {}

  /// The store's id, which is never 0 and is unique in the process.
  std::uint64_t id() const { return store_.id_; }

  /// If the store has `wanted`, gives what `use` makes of its payload. Otherwise false.
  bool load(const Record& wanted, const std::function<bool(ByteReader&)>& use) const;
  void save(const Record& record) const;

 private:
  Store& store_;
};

}  // namespace opweave
