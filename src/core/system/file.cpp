#include "opweave/file.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <random>
#include <system_error>

#include "core/system/file_descriptor.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

namespace fs = std::filesystem;
using Parts = std::span<const std::string_view>;

/// Throws `errno` if a system call failed.
void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

/// While this lives, a write to a pipe that has no reader fails with EPIPE and does not end the
/// process. Only this thread's signal mask changes, so the application's handler is untouched.
class BlockedSigpipe {
 public:
  BlockedSigpipe() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &previous_);
  }
  BlockedSigpipe(const BlockedSigpipe&) = delete;
  BlockedSigpipe& operator=(const BlockedSigpipe&) = delete;
  ~BlockedSigpipe() {
    if (sigismember(&previous_, SIGPIPE) == 1) return;
    const timespec no_wait{};
    sigtimedwait(&sigpipe_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  }

 private:
  sigset_t sigpipe_{};
  sigset_t previous_{};
};

void write_all(int descriptor, Parts parts) {
  const BlockedSigpipe blocked;
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      if (const ssize_t count = ::write(descriptor, rest.data(), rest.size()); count >= 0) {
        rest.remove_prefix(count);
      } else if (errno == EAGAIN) {
        // An inherited descriptor may be non-blocking.
        pollfd writable{descriptor, POLLOUT, 0};
        ::poll(&writable, 1, -1);
      } else {
        check(errno == EINTR);
      }
    }
  }
}

/// The descriptor that a path such as /dev/fd/3 or /proc/self/fd/1 stands for.
std::optional<int> named_descriptor(const fs::path& path) {
  const std::string name = path.filename();
  int descriptor = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), descriptor);
  if (error != std::errc() || *end != '\0') return std::nullopt;
  std::error_code ignored;
  return fs::equivalent(path.parent_path(), "/proc/self/fd", ignored) ? std::optional(descriptor)
                                                                      : std::nullopt;
}

/// Follows symbolic links until the path names a descriptor, some other file, or nothing.
fs::path link_target(fs::path path) {
  // The kernel has the same limit.
  constexpr int kMostLinks = 40;
  for (int links = 0; links <= kMostLinks; ++links) {
    if (std::error_code absent; named_descriptor(path) || !fs::is_symlink(path, absent))
      return path;
    path = path.parent_path() / fs::read_symlink(path);
  }
  throw std::system_error(ELOOP, std::generic_category());
}

/// Extended attributes include the access control list. Some of them need privileges to be set,
/// and those are passed over.
void copy_attributes(const fs::path& from, int to) {
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(::listxattr(from.c_str(), names.data(), names.size()), 0));
  for (std::size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
    std::string value(XATTR_SIZE_MAX, '\0');
    const ssize_t size = ::getxattr(from.c_str(), &names[at], value.data(), value.size());
    if (size >= 0) ::fsetxattr(to, &names[at], value.data(), size, 0);
  }
}

/// Gives `to` the owner, group, attributes and mode of the file `from`, whose status is `old`.
void copy_access(const fs::path& from, const struct stat& old, int to) {
  // Only root may give a file away, but any user may choose among their own groups.
  [[maybe_unused]] const bool has_group =
      ::fchown(to, old.st_uid, old.st_gid) == 0 || ::fchown(to, -1, old.st_gid) == 0;
  copy_attributes(from, to);
  // This fails only on a file system that has no modes, such as FAT.
  ::fchmod(to, old.st_mode & ALLPERMS);
}

/// "<name>-partial-XXXXXX" in the folder of `target`. DiskStore knows unfinished entries by it.
fs::path temporary_name(const fs::path& target) {
  static constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789";
  constexpr std::size_t kLongestStem = 200;
  std::string name = target.filename().string().substr(0, kLongestStem) + "-partial-";
  std::random_device random;
  for (int i = 0; i < 6; ++i) name += kLetters[random() % kLetters.size()];
  return target.parent_path() / name;
}

/// Puts a new regular file at `target`. `old` is the status of the one that is there, or null.
void replace(const fs::path& target, const struct stat* old, Parts parts,
             const WriteOptions& options) {
  // A private file's new content must never be readable by others, so it starts out private.
  const mode_t first_mode = old != nullptr || options.new_mode ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  fs::path temporary;
  int created = -1;
  do {
    temporary = temporary_name(target);
    created = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, first_mode);
  } while (created < 0 && errno == EEXIST);
  if (created < 0)
    throw std::system_error(errno, std::generic_category(), "cannot create a file in its folder");
  FileDescriptor file(created);
  try {
    write_all(file.get(), parts);
    if (old != nullptr) {
      copy_access(target, *old, file.get());
    } else if (options.new_mode) {
      ::fchmod(file.get(), static_cast<mode_t>(*options.new_mode));
    }
    check(!options.sync || ::fsync(file.get()) == 0 || errno == EINVAL);
    check(file.close());
    check(::rename(temporary.c_str(), target.c_str()) == 0);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

void write(const fs::path& path, Parts parts, const WriteOptions& options) {
  struct stat old{};
  if (!options.follow) {
    const bool is_regular = ::lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode);
    return replace(path, is_regular ? &old : nullptr, parts, options);
  }
  // The kernel follows the links first, so that its rules on whose links may be followed apply.
  const bool exists = ::stat(path.c_str(), &old) == 0;
  check(exists || errno == ENOENT);
  const fs::path target = link_target(path);
  if (const std::optional<int> descriptor = named_descriptor(target))
    return write_all(*descriptor, parts);
  if (exists && !S_ISREG(old.st_mode)) {
    FileDescriptor file(::open(path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
    check(file.get() >= 0);
    write_all(file.get(), parts);
    return check(file.close());
  }
  // Renaming needs only the folder's permission, and would replace a write-protected file.
  check(!exists || ::faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS) == 0);
  replace(target, exists ? &old : nullptr, parts, options);
}

}  // namespace

void write_file(const fs::path& file, Parts parts, const WriteOptions& options) {
  try {
    write(file, parts, options);
  } catch (const std::system_error& error) {
    fail(ErrorCode::store, "cannot write ", file.string(), ": ", error.what());
  }
}

std::optional<FileId> file_id(const fs::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) == 0)
    return S_ISCHR(status.st_mode) ? std::nullopt
                                   : std::optional(FileId{status.st_dev, status.st_ino});
  if (errno != ENOENT) return std::nullopt;
  const fs::path target = link_target(file);
  if (::stat((target.parent_path() / ".").c_str(), &status) != 0) return std::nullopt;
  return FileId{status.st_dev, status.st_ino, target.filename()};
}

}  // namespace opweave
