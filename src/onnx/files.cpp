#include "files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "opweave/extend/text.hpp"

namespace opweave::onnx {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kLfsPointer =
    "a Git LFS pointer; fetch the real file with `git lfs pull`";

bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
  const auto last_error = [] { return std::generic_category().message(errno); };
  // Opening a pipe would otherwise wait for its writer.
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  std::string problem;
  if (file < 0 || ::fstat(file, &status) != 0) {
    problem = last_error();
  } else if (!S_ISREG(status.st_mode)) {
    problem = "not a regular file";
  } else if (status.st_size > 0) {
    size_ = status.st_size;
    data_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0);
    if (data_ == MAP_FAILED) problem = last_error();
  }
  if (file >= 0) ::close(file);
  if (!problem.empty())
    fail(ErrorCode::invalid_argument, "cannot read ", path.string(), ": ", problem);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

void MappedFile::set_aside(std::string_view part) const {
  const std::size_t start =
      reinterpret_cast<std::uintptr_t>(part.data()) - reinterpret_cast<std::uintptr_t>(data_);
  if (start >= size_) return;
  const std::size_t before = start % static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(static_cast<char*>(data_) + start - before, before + part.size(), MADV_DONTNEED);
}

void Folder::set_aside(std::string_view part) const {
  for (const auto& [location, file] : files_) file.set_aside(part);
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
  if (!is_inside(file, folder)) reject("is a link that leads outside the model's folder");
  return file;
}

std::string_view Folder::read(const ExternalData& data) {
  const auto& [location, offset, length] = data;
  auto file = files_.find(location);
  if (file == files_.end()) file = files_.try_emplace(location, resolve(location)).first;
  const std::string_view bytes = file->second.bytes();
  if (is_lfs_pointer(bytes))
    fail(ErrorCode::invalid_argument, "the external data '", location, "' is ", kLfsPointer);
  if (offset > std::ssize(bytes) || length > std::ssize(bytes) - offset) {
    fail(ErrorCode::invalid_argument, "the external data '", location, "' is truncated: it has ",
         bytes.size(), " bytes, expected ", length, " from offset ", offset);
  }
  return bytes.substr(offset, length);
}

void reject_lookalikes(std::string_view bytes) {
  const auto reject = [](const auto&... what) {
    fail(ErrorCode::invalid_argument, "it is ", what...);
  };
  constexpr std::string_view kExport = "; export the model with torch.onnx.export";
  if (bytes.empty()) reject("empty, expected an ONNX model");
  if (is_lfs_pointer(bytes)) reject(kLfsPointer);
  if (bytes.starts_with("opweave engine\n"))
    reject("a saved engine, which loads only from its file");
  if (bytes.starts_with("PK\3\4")) reject("a zip archive, such as a PyTorch checkpoint", kExport);
  // A length below 2^32 in eight bytes, and then JSON.
  if (bytes.size() > 8 && bytes.substr(4).starts_with("\0\0\0\0{"sv))
    reject("a safetensors file, which has weights and no graph", kExport);
  if (bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)
    reject("a Python pickle, such as a PyTorch checkpoint", kExport);
}

}  // namespace opweave::onnx
