#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "tensors.hpp"

namespace opweave::onnx {

class MappedFile {
 public:
  /// Throws unless it is a regular file that can be read.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

  /// Lets the pages of a part leave the process's memory. Any other bytes are left alone.
  void set_aside(std::string_view part) const;

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

/// The files of external data in a model's folder, or none if that is empty.
class Folder {
 public:
  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}

  /// The bytes last as long as this object.
  std::string_view read(const ExternalData& data);
  /// As MappedFile's.
  void set_aside(std::string_view part) const;

 private:
  std::filesystem::path resolve(const std::string& location) const;

  std::filesystem::path path_;
  std::map<std::string, MappedFile> files_;
};

/// Throws if the bytes are something that is often taken for a model, and says what they are.
void reject_lookalikes(std::string_view bytes);

}  // namespace opweave::onnx
