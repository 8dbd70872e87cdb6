#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace opweave::cli {

using Json = nlohmann::ordered_json;

/// What a command found, for scripts and for people.
struct Report {
  Json json = Json::object();
  std::string text = {};
  bool succeeded = true;
};

/// Text from a file, without the control characters that could steer a terminal.
inline std::string printable(std::string text) {
  for (char& c : text) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') c = '?';
  }
  return text;
}

Report info();

/// Checks one device against the reference. With no name, the CPU and every GPU.
Report selftest(const std::optional<std::string>& device);

Report list_cache(const std::string& folder);
Report cache_stats(const std::string& folder);
Report verify_cache(const std::string& folder);
/// Removes damaged entries, with `foreign` those of other machines, and then the least recently
/// used.
Report prune_cache(const std::string& folder, std::int64_t limit, bool foreign);
Report clear_cache(const std::string& folder);
Report export_cache(const std::string& folder, const std::string& file);
Report import_cache(const std::string& folder, const std::string& file);

struct TuneSettings {
  std::string file;
  std::optional<std::int64_t> threads;
  std::optional<double> budget;
};

Report tune(const std::string& folder, const TuneSettings& settings);

}  // namespace opweave::cli
