#pragma once

#include "arguments.hpp"
#include "opweave/array.hpp"

/// From the .npy and .npz files on a command line to arrays of the dtypes that a model takes.
namespace opweave::cli {

struct FileArray {
  Array array;
  /// Empty if the values come from no file.
  std::string file = {};
  /// The array's name in the file, if that is an archive.
  std::optional<std::string> member = {};

  /// Names the array's origin in messages.
  std::string source() const { return member ? text("'", *member, "' in ", file) : file; }
};

/// Reads the file of each argument, and gives its arrays by the names of the inputs that they are
/// for. Arrays without a name go to `positional`.
std::map<std::string, FileArray> read_input_files(const std::vector<std::string>& arguments,
                                                  const Names& names, const Names& positional);

/// The array in the dtype of the input called `input`. Throws if that would change some element by
/// more than rounding it to a floating type.
Array converted(const FileArray& given, DType dtype, const std::string& input);

}  // namespace opweave::cli
