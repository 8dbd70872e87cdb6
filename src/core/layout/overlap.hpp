#pragma once

#include <cstdint>

#include "opweave/descriptor.hpp"

namespace opweave {

/// The bytes of an array: its elements and its padding.
struct Region {
  const void* data = nullptr;
  const Descriptor* descriptor = nullptr;  ///< Null for no array.
};

/// `no` and `yes` are proven. `maybe` means that the search was cut short.
enum class Overlap : std::uint8_t { no, maybe, yes };

/// Budgets for the overlap search, in steps. The quick one is enough for slices of one buffer, and
/// is used where `maybe` only costs a copy. The thorough one is used where `maybe` causes an error.
inline constexpr std::int64_t kQuickSearch = 64;
inline constexpr std::int64_t kThoroughSearch = 1 << 22;

/// Whether two regions share a byte. Does not allocate.
Overlap overlap(Region a, Region b, std::int64_t budget);

/// Whether two indices of one array share a byte.
Overlap self_overlap(const Descriptor& descriptor);

}  // namespace opweave
