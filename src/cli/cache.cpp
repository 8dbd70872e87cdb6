// The `opweave cache` commands. An exported file is the line "opweave plans 1", then for each entry
// a line with its size and its bytes, then the line "end".

#include <algorithm>
#include <cmath>
#include <set>
#include <sstream>

#include "commands.hpp"
#include "files.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/file.hpp"
#include "opweave/store.hpp"

namespace opweave::cli {
namespace {

constexpr std::string_view kExportHeading = "opweave plans ";
constexpr int kExportVersion = 1;

struct Entry {
  std::string name;
  std::string bytes = {};
  /// Nothing if the entry is damaged.
  std::optional<StoredEntry> plan = {};
  std::string damage = {};
  bool of_another_version = false;
};

DiskStore existing_store(const std::string& folder) {
  if (!std::filesystem::is_directory(folder)) fail(ErrorCode::store, "there is no folder ", folder);
  return DiskStore(folder);
}

std::vector<Entry> read_entries(const DiskStore& store) {
  std::vector<Entry> entries;
  for (const DiskStore::Item& item : store.list()) {
    // A file that cannot be read is an error, not damage: pruning must not delete it.
    const std::optional<std::string> bytes = store.peek(item.name);
    if (!bytes) continue;
    Entry& entry = entries.emplace_back(item.name, *bytes);
    try {
      StoredEntry plan = inspect_entry(entry.bytes);
      if (plan.name != entry.name) fail(ErrorCode::store, "it has another entry's name");
      entry.plan = std::move(plan);
    } catch (const Error& error) {
      entry.damage = error.what();
      entry.of_another_version = error.code() == ErrorCode::unsupported;
    }
  }
  return entries;
}

/// The files of these entries, which are named after them.
Paths files_of(const std::vector<Entry>& entries, const std::string& folder) {
  std::set<std::string> names;
  for (const Entry& entry : entries) names.insert(entry.name);
  Paths files;
  for (const auto& listed : std::filesystem::directory_iterator(folder)) {
    const std::filesystem::path& file = listed.path();
    if (file.extension() == ".opweave" && names.contains(file.stem())) files.push_back(file);
  }
  return files;
}

Report counted(std::string_view what, std::int64_t count) {
  return {{{what, count}}, text(what, " ", count, count == 1 ? " entry\n" : " entries\n")};
}

std::vector<std::string> read_export(const std::string& file) {
  std::istringstream in(read_file(file));
  std::string line(kExportHeading.size(), '\0');
  int version = 0;
  if (!in.read(line.data(), std::ssize(line)) || line != kExportHeading || !(in >> version) ||
      in.get() != '\n') {
    fail(ErrorCode::store, file, " is not a file that `opweave cache export` wrote");
  }
  if (version != kExportVersion)
    fail(ErrorCode::unsupported, file, " has format version ", version, ", expected ",
         kExportVersion);
  std::vector<std::string> entries;
  const std::uintmax_t file_size = in.view().size();
  for (std::uintmax_t size = 0; in >> size && in.get() == '\n' && size < file_size;) {
    in.read(entries.emplace_back(size, '\0').data(), static_cast<std::streamsize>(size));
  }
  in.clear();
  if (!std::getline(in, line) || line != "end")
    fail(ErrorCode::store, file, " is damaged or cut short");
  return entries;
}

}  // namespace

Report list_cache(const std::string& folder) {
  Report report{Json::array()};
  for (const auto& [name, bytes, plan, damage, of_another_version] :
       read_entries(existing_store(folder))) {
    Json& item = report.json.emplace_back(Json{{"name", name}, {"bytes", bytes.size()}});
    if (!plan) {
      item["damage"] = damage;
      report.text += text(name, " is damaged: ", damage, "\n");
      continue;
    }
    item.update({{"problem", plan->problem},
                 {"fingerprint", plan->fingerprint},
                 {"applies_here", plan->applies_here},
                 {"timings", Json::array()}});
    report.text += text(name, " ", printable(plan->problem), "\n");
    if (!plan->applies_here)
      report.text += text("  for another machine: ", printable(plan->fingerprint), "\n");
    for (const auto& [kernel, seconds] : plan->timings) {
      item["timings"].push_back({{"kernel", kernel}, {"seconds", seconds}});
      report.text += text("  ", printable(kernel), ": ", std::round(1e7 * seconds) / 10, " us\n");
    }
    if (plan->serialized_kernel.empty()) continue;
    item["serialized_kernel"] = plan->serialized_kernel;
    report.text += text("  holds the built plan of ", printable(plan->serialized_kernel),
                        plan->timings.empty() ? ", a guess\n" : "\n");
  }
  return report;
}

Report cache_stats(const std::string& folder) {
  const std::vector<Entry> entries = read_entries(existing_store(folder));
  std::size_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.bytes.size();
  const auto damaged = std::ranges::count_if(entries, [](const Entry& e) { return !e.plan; });
  const auto here =
      std::ranges::count_if(entries, [](const Entry& e) { return e.plan && e.plan->applies_here; });
  const auto foreign = std::ssize(entries) - damaged - here;
  return {{{"entries", entries.size()},
           {"bytes", bytes},
           {"for_this_machine", here},
           {"foreign", foreign},
           {"damaged", damaged}},
          text(entries.size(), " entries in ", bytes, " bytes: ", here, " for this machine, ",
               foreign, " for others, ", damaged, " damaged\n")};
}

Report verify_cache(const std::string& folder) {
  const std::vector<Entry> entries = read_entries(existing_store(folder));
  Report report = counted("checked", std::ssize(entries));
  report.json["damaged"] = Json::object();
  for (const Entry& entry : entries) {
    if (entry.plan) continue;
    report.json["damaged"][entry.name] = entry.damage;
    report.text += text(entry.name, " is damaged: ", entry.damage, "\n");
    report.succeeded = false;
  }
  return report;
}

Report prune_cache(const std::string& folder, std::int64_t limit, bool foreign) {
  DiskStore store = existing_store(folder);
  std::int64_t removed = 0;
  for (const Entry& entry : read_entries(store)) {
    const bool is_foreign = entry.of_another_version || (entry.plan && !entry.plan->applies_here);
    if (is_foreign ? !foreign : entry.plan.has_value()) continue;
    store.remove(entry.name);
    ++removed;
  }
  return counted("removed", removed + store.prune(limit));
}

Report clear_cache(const std::string& folder) {
  return counted("removed", DiskStore(folder).prune(0));
}

Report export_cache(const std::string& folder, const std::string& file) {
  std::vector<Entry> entries = read_entries(existing_store(folder));
  const Paths inputs = files_of(entries, folder);
  std::erase_if(entries, [](const Entry& entry) { return !entry.plan; });
  Report report = counted("exported", std::ssize(entries));
  check_outputs({file}, inputs, report);
  std::string bytes = text(kExportHeading, kExportVersion, "\n");
  for (const Entry& entry : entries) bytes += text(entry.bytes.size(), "\n", entry.bytes);
  write_file(file, {{bytes, "end\n"}});
  return report;
}

Report import_cache(const std::string& folder, const std::string& file) {
  const std::vector<std::string> entries = read_export(file);
  // Check every entry first, so that a damaged file imports nothing.
  std::vector<std::string> names;
  for (const std::string& bytes : entries) {
    try {
      names.push_back(inspect_entry(bytes).name);
    } catch (const Error& error) {
      fail(error.code(), "entry ", names.size() + 1, " of ", file, " is damaged: ", error.what());
    }
  }
  DiskStore store(folder);
  for (std::size_t i = 0; i < entries.size(); ++i) store.save(names[i], entries[i]);
  return counted("imported", std::ssize(entries));
}

}  // namespace opweave::cli
