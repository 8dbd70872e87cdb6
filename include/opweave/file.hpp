#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace opweave {

struct WriteOptions {
  /// If false, a link, pipe or device at the path is replaced by a regular file, and so is a
  /// read-only file. That suits a name that the caller owns in a folder that others can write to.
  bool follow = true;
  /// Waits until the bytes are on the disk, so that a power cut cannot tear the file either.
  bool sync = true;
  /// The mode of a file that did not exist. If not given, the process's umask decides.
  std::optional<std::filesystem::perms> new_mode = {};
};

/// Writes `parts`, one after another, as the whole content of `file`. Every engine, cache entry and
/// output of the CLI is written by this function.
///
/// - A regular file is written under a temporary name in its folder and then renamed, so it holds
///   either its old content or all of the new. It keeps its mode, and its owner, group and extended
///   attributes as far as the process may set them.
/// - A symbolic link stays, and its target is written or created.
/// - A pipe or a device is written to directly, and so is an open descriptor such as /dev/stdout.
///
/// Any failure throws an Error with the code `store` that names the file and the cause.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> parts,
                const WriteOptions& options = {});

/// Identifies a file, whichever path, symbolic link or hard link leads to it.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  /// Empty if the file exists. Otherwise `device` and `inode` are its folder's, and this is its
  /// name in that folder.
  std::string name = {};

  friend auto operator<=>(const FileId&, const FileId&) = default;
};

/// The file that `write_file` would replace or create. Gives nothing for a device such as
/// /dev/null, which holds no content, and for a path that cannot be written at all.
std::optional<FileId> file_id(const std::filesystem::path& file);

}  // namespace opweave

#pragma GCC visibility pop
