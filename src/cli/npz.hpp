#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/array.hpp"

/// NumPy's file format for several arrays: a zip archive of .npy files, stored or deflated.
namespace opweave::cli {

/// One array of an archive. It is unpacked only on demand, so an archive may also hold arrays that
/// cannot be read, such as strings.
struct NpzMember {
  /// The keyword that `numpy.savez` was given, or "arr_0" and so on.
  std::string name;
  /// Part of the archive's bytes.
  std::string_view packed;
  std::uint64_t method = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;

  Array read() const;
};

bool is_npz(std::string_view bytes);
/// In the archive's order.
std::vector<NpzMember> parse_npz(std::string_view bytes);

}  // namespace opweave::cli
