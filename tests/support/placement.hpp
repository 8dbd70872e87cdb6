#pragma once

#include <optional>
#include <span>

#include "opweave/array.hpp"
#include "opweave/context.hpp"

/// Putting a test's arrays into memory, on any device, and reading them back.
namespace opweave::testing {

enum class Placement : std::uint8_t {
  plain,
  channels_last,
  blocked,
  padded_blocked,
  strided_view,  ///< Every other element of a wider array.
  offset_view,   ///< A slice on axis 1 of a wider channels-last array.
  reversed,      ///< Negative strides.
  misaligned,    ///< At an odd address.
};

/// Test data moves by the reference's copy, so that it does not rest on the kernels under test.
Context& oracle();

template <class T>
std::vector<T> values_of(const Array& array) {
  const Context::Scope scope(oracle());
  return array.to_vector<T>();
}

/// Nothing if the placement does not exist for the model's shape.
std::optional<Descriptor> describe(const Array& model, Placement placement);
/// In bytes, from an arena's handle.
std::int64_t start_of(Placement placement, DType dtype);

/// Poisoned memory with room for these extents and a guard on each side of a common data handle.
struct Arena {
  explicit Arena(std::int64_t reach);

  Array put(const Descriptor& descriptor, std::int64_t offset, const Array& values) const;

  std::int64_t handle;
  Storage storage;
};

Array bytes_in(const Storage& storage);
/// The array at the same place in other memory.
Array moved_to(const Storage& storage, const Array& array);
/// An array of any device, with its padding, where the test can read it.
Array on_the_cpu(const Array& array);

// These take arrays of bytes, whose source is on the CPU.
void overwrite(const Array& bytes, const Array& from);
Array copy_of(const Array& bytes, Device device);

/// Fills memory of the test's device with NaN.
void poison(std::span<std::byte> memory);

}  // namespace opweave::testing
