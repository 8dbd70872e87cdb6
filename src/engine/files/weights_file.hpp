#pragma once

#include <map>
#include <optional>

#include "core/system/mapped_file.hpp"
#include "graph/ir/weights.hpp"

namespace opweave::graph {

/// The file of `EngineOptions::weights_file`: packed constants by their keys. It is a cache, so
/// nothing here throws for a file that is missing, damaged or foreign. docs/language-models.md has
/// the format.
class WeightsFile {
 public:
  /// A file that was written for other `weights` counts as empty.
  WeightsFile(std::filesystem::path path, const Weights& weights);

  bool contains(const std::string& key) const { return entries_.contains(key); }
  /// The stored array, which may not be written. No array if it is missing or damaged.
  Array find(const std::string& key, const Descriptor& descriptor) const;
  /// Writes the file anew with these arrays beside those that it has, and maps it again. If it
  /// cannot, it gives a warning, once, and returns false.
  bool add(const std::map<std::string, Array>& arrays);

 private:
  struct Entry {
    /// From the start of the file.
    std::int64_t offset;
    std::int64_t bytes;
    std::string checksum;
  };

  /// Leaves no entries unless the file is sound and for this model and machine.
  void open();
  void read_index();
  void write(const std::map<std::string, Array>& arrays) const;

  std::filesystem::path path_;
  /// A digest of the weights, the machine and the library's version.
  std::string identity_;
  std::optional<MappedFile> file_;
  std::map<std::string, Entry> entries_;
  bool is_writable_ = true;
};

}  // namespace opweave::graph
