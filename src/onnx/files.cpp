#include "files.hpp"

#include <algorithm>
#include <system_error>

#include "opweave/extend/text.hpp"

namespace opweave::onnx {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kLfsPointer =
    "a Git LFS pointer; fetch the real file with `git lfs pull`";

/// Enough of the first bytes to tell what kind of file they are from.
std::string beginning_of(const Bytes& bytes) {
  std::string beginning;
  bytes.part(0, std::min<std::int64_t>(bytes.size(), 32)).append_to(beginning);
  return beginning;
}

bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Hugging Face's cache may keep large files for all of its repositories together, as
/// CACHE/blobs/PREFIX/HASH, and marks that folder. A model in the same cache may link to them.
bool is_shared_blob(const fs::path& file, const fs::path& model_folder) {
  const fs::path store = file.parent_path().parent_path();
  std::error_code error;
  return is_inside(model_folder, store.parent_path()) &&
         fs::exists(store / ".huggingface-shared-blobs", error);
}

}  // namespace

Folder Folder::of_model(const fs::path& file) {
  Folder folder(file.has_parent_path() ? file.parent_path() : ".");
  std::error_code error;
  const fs::path target = fs::read_symlink(file, error);
  if (error) return folder;
  // The link's target may be a link too, so its own folder and that of the real file can differ.
  for (const fs::path& place : {folder.path_ / target, fs::canonical(file, error)}) {
    const fs::path parent = fs::canonical(place.parent_path(), error);
    if (!error) folder.link_targets_.push_back(parent);
  }
  return folder;
}

std::vector<fs::path> Folder::paths() const {
  std::vector<fs::path> all;
  all.reserve(versions_.size());
  for (const auto& [location, version] : versions_) all.push_back(resolve(location));
  return all;
}

fs::path Folder::resolve(const std::string& location) const {
  const auto reject = [&](const auto&... why) {
    fail(ErrorCode::invalid_argument, "the external data '", location, "' ", why...);
  };
  const auto real = [&](const fs::path& path) {
    std::error_code error;
    fs::path result = fs::canonical(path, error);
    if (error) reject("cannot be read: ", error.message());
    return result;
  };
  if (path_.empty()) reject("has no folder to lie in; load the model from its file");
  const fs::path folder = real(path_);
  const fs::path named = (folder / location).lexically_normal();
  if (!is_inside(named, folder)) reject("lies outside the model's folder");
  fs::path file = real(named);
  const auto holds_it = [&](const fs::path& allowed) { return is_inside(file, allowed); };
  if (!holds_it(folder) && std::ranges::none_of(link_targets_, holds_it) &&
      !is_shared_blob(file, folder)) {
    reject("is a link that leads outside the model's folder");
  }
  return file;
}

void Folder::open(const std::string& location) {
  expect_unchanged();
  open_ = std::make_unique<File>(resolve(location));
  open_location_ = location;
  open_->expect_version(versions_.try_emplace(location, open_->version()).first->second);
  if (is_lfs_pointer(beginning_of(Bytes(*open_))))
    fail(ErrorCode::invalid_argument, "the external data '", location, "' is ", kLfsPointer);
}

Bytes Folder::find(const ExternalData& data) {
  const auto& [location, offset, length] = data;
  if (!open_ || location != open_location_) open(location);
  const Bytes bytes(*open_);
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail(ErrorCode::invalid_argument, "the external data '", location, "' is truncated: it has ",
         bytes.size(), " bytes, expected ", length, " from offset ", offset);
  }
  return bytes.part(offset, length);
}

void Folder::expect_unchanged() const {
  if (open_) open_->expect_unchanged();
}

void reject_lookalikes(const Bytes& model) {
  const std::string bytes = beginning_of(model);
  const auto reject = [](const auto&... what) {
    fail(ErrorCode::invalid_argument, "it is ", what...);
  };
  constexpr std::string_view kExport = "; export the model with torch.onnx.export";
  if (bytes.empty()) reject("empty, expected an ONNX model");
  if (is_lfs_pointer(bytes)) reject(kLfsPointer);
  if (bytes.starts_with("opweave engine\n"))
    reject("a saved engine, which loads only from its file");
  if (bytes.starts_with("PK\3\4")) reject("a zip archive, such as a PyTorch checkpoint", kExport);
  // A safetensors file starts with a length below 2^32 in eight bytes, and then JSON.
  if (bytes.size() > 8 && bytes.substr(4).starts_with("\0\0\0\0{"sv))
    reject("a safetensors file, which has weights and no graph", kExport);
  if (bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)
    reject("a Python pickle, such as a PyTorch checkpoint", kExport);
}

}  // namespace opweave::onnx
