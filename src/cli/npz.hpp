#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/array.hpp"

namespace opweave::cli {

/// NumPy's file format for several arrays: a zip archive of .npy files. An array is unpacked only
/// on demand, so an archive may also hold arrays that cannot be read, such as strings.
class Npz {
 public:
  static bool recognizes(std::string_view bytes);

  /// The bytes must outlive this object.
  explicit Npz(std::string_view bytes);
  Npz(Npz&&) noexcept;
  ~Npz();

  /// In the archive's order: the keywords that `numpy.savez` was given, or "arr_0" and so on.
  const std::vector<std::string>& names() const { return names_; }
  Array read(std::size_t index) const;

 private:
  struct Archive;

  std::unique_ptr<Archive> archive_;
  std::vector<std::string> names_;
};

}  // namespace opweave::cli
