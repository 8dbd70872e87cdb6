// Processes share a folder without locks: a file is written under a name of its own and renamed
// into place, and a file's modification time is its last use. There is no fsync, because an entry
// torn by a power cut fails its checksum and is tuned again.

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "core/system/file_descriptor.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/file.hpp"
#include "opweave/store.hpp"

namespace opweave {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kNameSize = 32;
constexpr std::string_view kEntrySuffix = ".opweave";
/// `write_file` calls an unfinished file "<name>.opweave-partial-XXXXXX".
constexpr std::string_view kPartialSuffix = ".opweave-partial-";
constexpr std::string_view kUniquePart = "XXXXXX";
/// No writer that is still alive takes this long.
constexpr std::chrono::hours kAbandonedAfter(1);
constexpr std::int64_t kLargestEntry = std::int64_t{1} << 30;

bool is_name(std::string_view name) {
  return name.size() == kNameSize &&
         name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

[[noreturn]] void fail_to(std::string_view what, const fs::path& path, int error = errno) {
  fail(ErrorCode::store, "cannot ", what, " ", path.string(), ": ",
       std::generic_category().message(error));
}

void create_private_folder(const fs::path& folder) {
  if (::mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST) return;
  if (errno != ENOENT || folder.parent_path() == folder) fail_to("create", folder);
  create_private_folder(folder.parent_path());
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_to("create", folder);
}

/// Sets the file's modification time to now. The time is given explicitly, because the system's own
/// timestamps are too coarse to order two uses. In a read-only store this fails, which is ignored.
void mark_used(const fs::path& path) {
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
}

/// Lists a folder with readdir, because libstdc++'s `directory_iterator` would end the process if
/// an allocation failed.
std::vector<std::string> names_in(const fs::path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> open(::opendir(folder.c_str()), ::closedir);
  if (!open && errno == ENOENT) return {};
  if (!open) fail_to("list", folder);
  for (std::vector<std::string> names;;) {
    errno = 0;
    const dirent* const entry = ::readdir(open.get());
    if (entry == nullptr && errno != 0) fail_to("list", folder);
    if (entry == nullptr) return names;
    names.emplace_back(entry->d_name);
  }
}

/// The folder's regular files whose names are an entry's name plus a suffix that `has_suffix`
/// accepts.
template <class Matches>
std::vector<DiskStore::Item> own_files(const fs::path& folder, const Matches& has_suffix) {
  std::vector<DiskStore::Item> items;
  for (const std::string& name : names_in(folder)) {
    if (!is_name(name.substr(0, kNameSize)) ||
        !has_suffix(std::string_view(name).substr(kNameSize)))
      continue;
    // Another process may remove the file at any moment.
    const fs::path path = folder / name;
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    std::error_code gone;
    const auto last_used = fs::last_write_time(path, gone);
    if (!gone) items.push_back({name, status.st_size, last_used});
  }
  return items;
}

}  // namespace

DiskStore::DiskStore(const fs::path& folder, std::optional<std::int64_t> limit) : limit_(limit) {
  if (folder.empty() || limit.value_or(0) < 0) {
    fail(ErrorCode::invalid_argument, "DiskStore: expected a folder, and a limit of at least 0");
  }
  // The process may change its working folder later.
  std::error_code error;
  folder_ = fs::absolute(folder, error);
  if (error) folder_ = folder;
}

std::string DiskStore::description() const { return folder_.string(); }

fs::path DiskStore::path_of(const std::string& name) const {
  if (!is_name(name)) {
    fail(ErrorCode::invalid_argument, "DiskStore: the name is '", name, "', expected ", kNameSize,
         " hexadecimal digits");
  }
  return folder_ / text(name, kEntrySuffix);
}

std::optional<std::string> DiskStore::peek(const std::string& name) const {
  const fs::path path = path_of(name);
  // Without O_NONBLOCK, opening a named pipe in the entry's place would hang.
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.get() < 0 && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail_to("read", path);
  if (!S_ISREG(status.st_mode) || status.st_size > kLargestEntry)
    fail(ErrorCode::store, path.string(), " is not an entry");
  std::string bytes(status.st_size, '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::read(file.get(), &bytes[done], bytes.size() - done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_to("read", path, count == 0 ? ENODATA : errno);
    done += count;
  }
  return bytes;
}

std::optional<std::string> DiskStore::load(const std::string& name) {
  std::optional<std::string> bytes = peek(name);
  if (bytes) mark_used(path_of(name));
  return bytes;
}

void DiskStore::save(const std::string& name, std::string_view bytes) {
  const fs::path path = path_of(name);
  if (const std::int64_t most = std::min(limit_.value_or(kLargestEntry), kLargestEntry);
      std::ssize(bytes) > most) {
    fail(ErrorCode::store, "an entry of ", bytes.size(), " bytes is over the limit of ", most);
  }
  create_private_folder(folder_);
  // Entries are readable by all and only the folder is private, so one chmod of the folder shares
  // them. A link in an entry's place is not followed, because it would lead to a file that is not
  // the store's.
  constexpr auto kReadableByAll = static_cast<fs::perms>(S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  write_file(path, {&bytes, 1}, {.follow = false, .sync = false, .new_mode = kReadableByAll});
  mark_used(path);
  if (limit_ && allowance_.fetch_sub(std::ssize(bytes)) < std::ssize(bytes)) prune(*limit_);
}

std::vector<DiskStore::Item> DiskStore::list() const {
  std::vector<Item> items =
      own_files(folder_, [](std::string_view suffix) { return suffix == kEntrySuffix; });
  for (Item& item : items) item.name.resize(kNameSize);
  std::ranges::sort(items, {}, &Item::last_used);
  return items;
}

void DiskStore::remove(const std::string& name) {
  const fs::path path = path_of(name);
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail_to("remove", path);
}

std::int64_t DiskStore::prune(std::int64_t limit) {
  const auto is_partial = [](std::string_view suffix) {
    return suffix.starts_with(kPartialSuffix) &&
           suffix.size() == kPartialSuffix.size() + kUniquePart.size();
  };
  for (const Item& partial : own_files(folder_, is_partial)) {
    if (limit == 0 || fs::file_time_type::clock::now() - partial.last_used > kAbandonedAfter) {
      ::unlink((folder_ / partial.name).c_str());
    }
  }
  const std::vector<Item> items = list();
  std::int64_t total = 0;
  for (const Item& item : items) total += item.bytes;
  std::int64_t removed = 0;
  for (; removed < std::ssize(items) && (total > limit || limit == 0); ++removed) {
    remove(items[removed].name);
    total -= items[removed].bytes;
  }
  // Listing a large folder takes longer than tuning, so it is not done for every save. This store
  // may write a share of the free room before it prunes again, and leaves the rest for other
  // processes.
  constexpr std::size_t kLargeFolder = 1000;
  constexpr std::int64_t kShareOfRoom = 64;
  allowance_ = items.size() < kLargeFolder || !limit_ ? 0 : (*limit_ - total) / kShareOfRoom;
  return removed;
}

}  // namespace opweave
