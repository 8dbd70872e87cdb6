#include "bytes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "opweave/extend/text.hpp"

namespace opweave::onnx {
namespace {

constexpr std::int64_t kBufferSize = 4096;
constexpr std::string_view kChanged = "it changed while it was being read";

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for its writer.
File::File(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) reject(last_error());
  try {
    version_ = current_version();
  } catch (...) {
    ::close(descriptor_);
    throw;
  }
}

File::~File() { ::close(descriptor_); }

void File::reject(std::string_view why) const {
  fail(ErrorCode::invalid_argument, "cannot read ", path_.string(), ": ", why);
}

File::Version File::current_version() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) reject(last_error());
  if (!S_ISREG(status.st_mode)) reject("not a regular file");
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void File::expect_version(const Version& expected) const {
  if (version_ != expected) reject(kChanged);
}

void File::expect_unchanged() const { expect_version(current_version()); }

void File::read(std::int64_t offset, std::int64_t size, void* destination) const {
  for (std::int64_t done = 0; done < size;) {
    const std::int64_t count =
        ::pread(descriptor_, static_cast<char*>(destination) + done, size - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) reject(last_error());
    if (count == 0) reject(kChanged);
    done += count;
  }
}

void File::read_buffered(std::int64_t offset, std::int64_t size, char* destination) const {
  if (size > kBufferSize) return read(offset, size, destination);
  if (offset < buffer_offset_ || offset + size > buffer_offset_ + std::ssize(buffer_)) {
    buffer_offset_ = offset;
    buffer_.resize(std::min(kBufferSize, version_.size - offset));
    read(offset, std::ssize(buffer_), buffer_.data());
  }
  buffer_.copy(destination, size, offset - buffer_offset_);
}

Bytes Bytes::part(std::int64_t offset, std::int64_t size) const {
  Bytes result = *this;
  result.offset_ += offset;
  result.size_ = size;
  return result;
}

void Bytes::copy_to(std::byte* destination) const {
  if (file_ != nullptr) return file_->read(offset_, size_, destination);
  std::copy_n(memory_ + offset_, size_, reinterpret_cast<char*>(destination));
}

void Bytes::append_to(std::string& destination) const {
  if (file_ == nullptr) {
    destination.append(memory_ + offset_, size_);
    return;
  }
  const std::size_t start = destination.size();
  destination.resize(start + size_);
  file_->read_buffered(offset_, size_, destination.data() + start);
}

}  // namespace opweave::onnx
