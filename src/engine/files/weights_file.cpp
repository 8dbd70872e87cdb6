#include "engine/files/weights_file.hpp"

#include <algorithm>

#include "core/checked.hpp"
#include "core/diagnostics.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/file.hpp"
#include "opweave/info.hpp"
#include "plan/backends.hpp"
#include "plan/cache/record.hpp"

namespace opweave::graph {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "opweave weights\n";
constexpr std::uint64_t kVersion = 1;
constexpr std::int64_t kNumberSize = 8;
constexpr std::int64_t kDigestSize = 16;
/// The magic, the version and the length of the index.
constexpr std::int64_t kPrefixSize = kMagic.size() + (2 * kNumberSize);

std::string_view bytes_of(const Storage& storage) {
  return {reinterpret_cast<const char*>(storage.data()), static_cast<std::size_t>(storage.size())};
}

/// Where the arrays start, after an index of this length and its digest.
std::int64_t end_of_header(std::int64_t index_bytes) {
  return round_up(kPrefixSize + index_bytes + kDigestSize, kStorageAlignment);
}

/// A wrong path must not cost someone a file, so only a file that begins as ours do is replaced.
void expect_replaceable(const fs::path& path) {
  if (std::error_code error; !fs::exists(path, error)) return;
  const MappedFile file(path);
  const Storage start = file.part(0, std::min<std::int64_t>(file.size(), kMagic.size()));
  if (!kMagic.starts_with(bytes_of(start)))
    fail(ErrorCode::store, "it is another kind of file; delete it, or name another");
}

}  // namespace

WeightsFile::WeightsFile(fs::path path, const Weights& weights) : path_(std::move(path)) {
  ByteWriter identity;
  identity.string(version());
  identity.string(fingerprint({}));
  for (const auto& [name, weight] : weights.all()) identity.string(weight.identity);
  identity_ = digest(identity.bytes);
  open();
}

void WeightsFile::open() {
  entries_.clear();
  try {
    file_.emplace(path_);
    read_index();
  } catch (const Error&) {
    entries_.clear();
  }
  if (entries_.empty()) file_.reset();
}

void WeightsFile::read_index() {
  const Storage prefix = file_->part(0, kPrefixSize);
  ByteReader numbers(bytes_of(prefix).substr(kMagic.size()));
  if (!bytes_of(prefix).starts_with(kMagic) || numbers.number() != kVersion) return;
  const Storage index = file_->part(kPrefixSize, static_cast<std::int64_t>(numbers.number()));
  if (digest(bytes_of(index)) != bytes_of(file_->part(kPrefixSize + index.size(), kDigestSize)))
    return;
  ByteReader reader(bytes_of(index));
  if (reader.string() != identity_) return;
  for (std::int64_t offset = end_of_header(index.size()); !reader.at_end();) {
    const std::string key(reader.string());
    const auto bytes = static_cast<std::int64_t>(reader.number());
    if (bytes < 0 || bytes > file_->size() - offset) return;
    entries_[key] = {offset, bytes, std::string(reader.string())};
    offset += round_up(bytes, kStorageAlignment);
  }
}

Array WeightsFile::find(const std::string& key, const Descriptor& descriptor) const {
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.bytes != descriptor.extent().size()) return {};
  try {
    const Storage stored = file_->part(found->second.offset, found->second.bytes);
    if (digest(bytes_of(stored)) != found->second.checksum) return {};
    return {stored, descriptor, -descriptor.extent().begin};
  } catch (const Error&) {
    return {};
  }
}

void WeightsFile::write(const std::map<std::string, Array>& arrays) const {
  expect_replaceable(path_);
  ByteWriter index;
  index.string(identity_);
  std::vector<Storage> contents;
  const auto append = [&](const std::string& key, Storage bytes, std::string_view checksum) {
    index.string(key);
    index.number(bytes.size());
    index.string(checksum);
    contents.push_back(std::move(bytes));
  };
  for (const auto& [key, entry] : entries_) {
    if (!arrays.contains(key)) append(key, file_->part(entry.offset, entry.bytes), entry.checksum);
  }
  for (const auto& [key, array] : arrays) {
    const ByteRange extent = array.descriptor().extent();
    const Storage bytes =
        Storage::borrow(const_cast<std::byte*>(array.data()) + extent.begin, extent.size());
    append(key, bytes, digest(bytes_of(bytes)));
  }

  ByteWriter header{std::string(kMagic)};
  header.number(kVersion);
  header.string(index.bytes);
  header.bytes += digest(index.bytes);
  header.bytes.resize(end_of_header(std::ssize(index.bytes)));
  const std::string zeros(kStorageAlignment, '\0');
  std::vector<std::string_view> parts = {header.bytes};
  for (const Storage& bytes : contents) {
    parts.push_back(bytes_of(bytes));
    parts.emplace_back(zeros.data(), round_up(bytes.size(), kStorageAlignment) - bytes.size());
  }
  // The checksums find a file that a power cut has torn.
  write_file(path_, parts, {.sync = false});
}

bool WeightsFile::add(const std::map<std::string, Array>& arrays) {
  if (!is_writable_) return false;
  try {
    write(arrays);
  } catch (const Error& error) {
    is_writable_ = false;
    warn(text("the packed weights are not kept in ", path_.string(), ": ", error.what()));
    return false;
  }
  open();
  return true;
}

}  // namespace opweave::graph
