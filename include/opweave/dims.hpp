#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#pragma GCC visibility push(default)

namespace opweave {

inline constexpr int kMaxRank = 8;

/// Up to kMaxRank integers held inline: a shape, strides, axes or a value per spatial axis.
class Dims {
 public:
  constexpr Dims() = default;
  /// A list of one, so that an option can be written `.stride = 2`.
  constexpr Dims(std::int64_t value) : values_{value}, size_(1) {}
  Dims(std::initializer_list<std::int64_t> values) { append({values.begin(), values.size()}); }
  explicit Dims(std::span<const std::int64_t> values) { append(values); }

  static Dims filled(int count, std::int64_t value);
  /// 0, 1, ..., count - 1.
  static Dims iota(int count);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t operator[](int i) const { return values_[i]; }
  std::int64_t& operator[](int i) { return values_[i]; }
  std::int64_t back() const { return values_[size_ - 1]; }
  std::int64_t& back() { return values_[size_ - 1]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }
  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return values_.data() + size_; }

  /// Growing past kMaxRank is an error.
  void insert(int position, std::int64_t value);
  void push_back(std::int64_t value) { insert(size_, value); }
  void append(std::span<const std::int64_t> values);
  void erase(int position);

  /// The first `count` values, and the values from `position` on.
  Dims first(int count) const { return Dims(std::span(begin(), begin() + count)); }
  Dims from(int position) const { return Dims(std::span(begin() + position, end())); }
  /// Throws if the product overflows.
  std::int64_t product() const;

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

using Shape = Dims;

bool operator==(const Dims& a, const Dims& b);

/// A list that may be left out. Unlike a plain `std::optional<Dims>`, it takes braces:
/// `.axes = {2, 3}`. Empty braces leave it out, and `Dims()` is the empty list.
class OptionalDims : public std::optional<Dims> {
 public:
  constexpr OptionalDims() = default;
  constexpr OptionalDims(std::nullopt_t) {}
  constexpr OptionalDims(std::int64_t value) : optional(value) {}
  constexpr OptionalDims(const Dims& values) : optional(values) {}
  OptionalDims(std::initializer_list<std::int64_t> values) : optional(Dims(values)) {}
  /// Refuses `{{}}`, which looks like the empty list and would be the list {0}.
  OptionalDims(std::initializer_list<std::byte>) = delete;
  // These two are templates so that no braces and no other type convert to their parameters.
  template <std::same_as<Dims> T>
  constexpr OptionalDims(const std::optional<T>& values) : optional(values) {}
  template <std::same_as<OptionalDims> T>
  friend bool operator==(const T& a, const T& b) {
    return a.has_value() == b.has_value() && (!a.has_value() || *a == *b);
  }
};

/// "[1, 3, 224, 224]".
std::string to_string(const Dims& dims);

}  // namespace opweave

#pragma GCC visibility pop
