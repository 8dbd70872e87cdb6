#pragma once

#include "kernels/common/axis_lines.hpp"
#include "kernels/common/jobs/items.hpp"

/// Sorting compares *keys*: unsigned integers of an element's size that have the elements' order.
namespace opweave::kernels {

template <class Bits>
OW_HOST_DEVICE Bits float_key(Bits bits, Bits infinity) {
  constexpr auto kSign = static_cast<Bits>(Bits{1} << ((8 * sizeof(Bits)) - 1));
  const auto magnitude = static_cast<Bits>(bits & ~kSign);
  if (magnitude > infinity) return static_cast<Bits>(~Bits{0});
  return static_cast<Bits>((bits & kSign) != 0 ? kSign - magnitude : kSign + magnitude);
}

/// The bits of element `i`, whatever type the array has.
template <class Bits>
OW_HOST_DEVICE Bits bits_at(const void* data, std::int64_t i) {
  using Aliasing [[gnu::may_alias]] = Bits;
  return static_cast<const Aliasing*>(data)[i];
}

OW_HOST_DEVICE inline std::uint64_t sort_key(const void* data, Element element, std::int64_t i) {
  using std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t;
  switch (element) {
    case Element::f32: return float_key<uint32_t>(bits_at<uint32_t>(data, i), 0x7F800000);
    case Element::f16: return float_key<uint16_t>(bits_at<uint16_t>(data, i), 0x7C00);
    case Element::bf16: return float_key<uint16_t>(bits_at<uint16_t>(data, i), 0x7F80);
    case Element::f64: return float_key(bits_at<uint64_t>(data, i), uint64_t{0x7FF} << 52);
    case Element::s8: return bits_at<uint8_t>(data, i) ^ 0x80U;
    case Element::u8: return bits_at<uint8_t>(data, i);
    case Element::i32: return bits_at<uint32_t>(data, i) ^ 0x80000000U;
    case Element::i64: return bits_at<uint64_t>(data, i) ^ (uint64_t{1} << 63);
    case Element::boolean: break;
  }
  return bits_at<uint8_t>(data, i) != 0 ? 1 : 0;
}

/// A key with its position along the line, which breaks ties.
struct SortEntry {
  OW_HOST_DEVICE bool operator<(const SortEntry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }

  std::uint64_t key;
  std::int64_t position;
};

/// Sorts lines, and keeps the first `kept` elements of each.
struct LineSort {
  /// The offset of the first element of a line, among lines of this length.
  OW_HOST_DEVICE std::int64_t start_of(std::int64_t line, std::int64_t length) const {
    return (line / lines.inner * length * lines.inner) + (line % lines.inner);
  }
  OW_HOST_DEVICE std::int64_t line_count() const { return lines.outer * lines.inner; }

  AxisLines lines;
  Element element;
  bool descending;
  std::int64_t kept;
};

struct SortData {
  /// Writes element `from` of `x`, which is at `position` in its line, as result `to`.
  OW_HOST_DEVICE void deliver(Element element, std::int64_t from, std::int64_t position,
                              std::int64_t to) const {
    if (indices != nullptr) indices[to] = position;
    if (values == nullptr) return;
    switch (size_of(element)) {
      case 1: return move<std::uint8_t>(from, to);
      case 2: return move<std::uint16_t>(from, to);
      case 4: return move<std::uint32_t>(from, to);
      default: return move<std::uint64_t>(from, to);
    }
  }

  template <class Bits>
  OW_HOST_DEVICE void move(std::int64_t from, std::int64_t to) const {
    static_cast<Bits*>(values)[to] = bits_at<Bits>(x, from);
  }

  const void* x;
  /// Either may be null.
  void* values;
  std::int64_t* indices;
};

/// The number of leading positions below `size` that satisfy `holds`, by binary search.
template <class Predicate>
OW_HOST_DEVICE std::int64_t count_leading(std::int64_t size, const Predicate& holds) {
  std::int64_t low = 0;
  while (size > 0) {
    const std::int64_t half = size / 2;
    low += holds(low + half) ? size - half : 0;
    size = half;
  }
  return low;
}

/// An item is one value.
struct SearchSorted {
  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    const std::uint64_t key = sort_key(values, element, i);
    const std::int64_t start = i / values_in_line * length;
    result[i] = count_leading(length, [&](std::int64_t position) {
      const std::uint64_t other = sort_key(sequence, element, start + position);
      return right ? other <= key : other < key;
    });
  }

  Element element;
  bool right;
  std::int64_t length;
  std::int64_t values_in_line;
  const void* sequence = nullptr;
  const void* values = nullptr;
  std::int64_t* result = nullptr;
};

}  // namespace opweave::kernels
