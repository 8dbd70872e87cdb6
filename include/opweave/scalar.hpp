#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#pragma GCC visibility push(default)

namespace opweave {

/// A C++ number beside an array. It takes the array's dtype, and it is an error if that cannot hold
/// it: 0.5 or 300 beside u8, or 1e6 beside f16.
class Scalar {
 public:
  template <std::floating_point T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {}
  template <std::integral T>
  constexpr Scalar(T value)
      : real_(static_cast<double>(value)),
        integer_(static_cast<std::int64_t>(value)),
        is_integer_(std::is_signed_v<T> || integer_ >= 0) {}

  /// Whether it was given as an integer that i64 holds. `integer` is then its exact value.
  constexpr bool is_integer() const { return is_integer_; }
  constexpr std::int64_t integer() const { return integer_; }
  constexpr double real() const { return real_; }

 private:
  double real_;
  std::int64_t integer_ = 0;
  bool is_integer_ = false;
};

}  // namespace opweave

#pragma GCC visibility pop
