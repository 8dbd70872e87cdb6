#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/explain.hpp"

namespace opweave {
class StoredRecords;
}  // namespace opweave

#pragma GCC visibility push(default)

namespace opweave {

/// Keeps tuned decisions and compiled graphs beyond a process. Entries carry their own key and
/// checksum, so a store may lose or damage them freely. That only causes a cache miss and a
/// warning, and so does any exception that the store throws. A store is called from many threads,
/// and never while opweave holds a lock.
class Store {
 public:
  Store();
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  /// A name is 32 hexadecimal digits. Gives nothing if the store has no such entry.
  virtual std::optional<std::string> load(const std::string& name) = 0;
  /// Replaces any entry of that name.
  virtual void save(const std::string& name, std::string_view bytes) = 0;
  /// Names the store in warnings.
  virtual std::string description() const { return "the store"; }

 private:
  friend class StoredRecords;

  std::uint64_t id_;
  std::atomic<bool> warned_of_loading_ = false;
  std::atomic<bool> warned_of_saving_ = false;
};

/// A folder with a file for each entry, which processes may share. The first save creates it,
/// private to the user. It touches only files with names of its own making.
class DiskStore : public Store {
 public:
  struct Item {
    std::string name;
    std::int64_t bytes = 0;
    std::filesystem::file_time_type last_used;
  };

  /// After each save, the least recently used entries are removed until the rest fit in `limit`
  /// bytes.
  explicit DiskStore(const std::filesystem::path& folder, std::optional<std::int64_t> limit = {});

  std::optional<std::string> load(const std::string& name) override;
  void save(const std::string& name, std::string_view bytes) override;
  std::string description() const override;

  /// As `load`, without counting as a use.
  std::optional<std::string> peek(const std::string& name) const;
  /// The least recently used first.
  std::vector<Item> list() const;
  void remove(const std::string& name);
  /// Removes entries down to `limit` bytes, and the temporary files that killed writers left
  /// behind. Gives the number of entries removed.
  std::int64_t prune(std::int64_t limit);

 private:
  std::filesystem::path path_of(const std::string& name) const;

  std::filesystem::path folder_;
  std::optional<std::int64_t> limit_;
  /// The bytes that may be saved before the folder is scanned again to enforce the limit.
  std::atomic<std::int64_t> allowance_ = 0;
};

/// The decoded content of a store's entry.
struct StoredEntry {
  /// The name that the entry should be stored under.
  std::string name;
  /// The problem that a plan solves, or a short description of a compiled graph.
  std::string problem;
  std::string fingerprint;
  /// Whether the fingerprint is that of this machine and these libraries.
  bool applies_here = false;
  /// What tuning measured, with the chosen kernel first. Empty if the kernel was chosen by
  /// heuristic.
  std::vector<Explanation::Timing> timings;
  /// The kernel whose serialized plan the entry holds, if it holds one.
  std::string serialized_kernel;
};

/// Throws with the code `unsupported` for another format version, and `store` for damage.
StoredEntry inspect_entry(std::string_view bytes);

}  // namespace opweave

#pragma GCC visibility pop
