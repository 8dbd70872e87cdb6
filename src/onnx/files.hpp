#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <vector>

#include "tensors.hpp"

namespace opweave::onnx {

/// The folder that a model's external data is read from. It refuses paths that lead elsewhere.
class Folder {
 public:
  /// An empty path allows no external data.
  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}
  /// The folder of a model's file. If that file is a link, as in Hugging Face's cache, the data
  /// may be links into the folder that it leads to.
  static Folder of_model(const std::filesystem::path& file);

  /// The bytes of one tensor's external data. They stay readable until the next call.
  Bytes find(const ExternalData& data);
  /// Throws if the data's file was written to while it was read.
  void expect_unchanged() const;
  /// The files that have been read.
  std::vector<std::filesystem::path> paths() const;

 private:
  std::filesystem::path resolve(const std::string& location) const;
  void open(const std::string& location);

  std::filesystem::path path_;
  /// The other folders that a link in `path_` may lead into.
  std::vector<std::filesystem::path> link_targets_;
  /// Only one file is open at a time, because a model may have one for each of its tensors.
  std::unique_ptr<File> open_;
  std::string open_location_;
  /// The version that each file had when it was first opened.
  std::map<std::string, File::Version> versions_;
};

/// Throws if the bytes are something that is often taken for a model, and says what they are.
void reject_lookalikes(const Bytes& model);

}  // namespace opweave::onnx
