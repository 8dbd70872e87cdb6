#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include "opweave/context.hpp"
#include "opweave/error.hpp"
#include "opweave/output.hpp"

namespace opweave {

inline void PrintTo(const Dims& dims, std::ostream* out) { *out << to_string(dims); }
inline void PrintTo(Action action, std::ostream* out) { *out << to_string(action); }

}  // namespace opweave

namespace opweave::testing {

using Floats = std::vector<float>;

inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Where the conformance matrix runs: OPWEAVE_TEST_DEVICE, or the CPU.
Device test_device();
/// The only family of kernels that the matrix runs, from OPWEAVE_TEST_FAMILY. Empty for all.
const std::string& test_family();

/// first, first + 1, ...
Floats counting(std::int64_t count, float first = 0);
Array iota(const Shape& shape, std::string_view layout = "row_major");
Array full(const Shape& shape, float value, std::string_view layout = "row_major");

/// The offset of every byte that belongs to an array, padding included, sorted, by brute force.
std::vector<std::int64_t> bytes_of(const Descriptor& descriptor);

/// The array holds exactly these values, with NaN equal to NaN.
::testing::AssertionResult holds(const Array& array, const Floats& expected);

/// `body` throws an Error with this code, and a message that has each of the fragments.
::testing::AssertionResult fails(const std::function<void()>& body, ErrorCode code,
                                 const std::vector<std::string>& fragments = {});

/// A new context that is current for as long as it lives.
struct FreshContext : Context {
  explicit FreshContext(const Policy& policy = {}, Allocator allocator = {},
                        std::shared_ptr<Store> store = {})
      : Context(policy, std::move(allocator), std::move(store)), scope(*this) {}

  Scope scope;
};

}  // namespace opweave::testing
