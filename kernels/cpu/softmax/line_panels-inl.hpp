// Lets a kernel be written once for contiguous lines, where a vector lies along one line, and for
// adjacent lines, where each lane has a line of its own. Either is a "group", and a Vector that
// describes a group holds in each lane the value for that lane's line.

#if defined(OW_LINE_PANELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_LINE_PANELS_INL
#undef OW_LINE_PANELS_INL
#else
#define OW_LINE_PANELS_INL
#endif

#include <limits>

#include "kernels/cpu/simd/vector_math-inl.hpp"
#include "kernels/cpu/softmax/line_panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::panels {

/// A value for each line of a group.
using PerLine = std::array<float, kLanes>;

/// One vector of a group, in any operand.
template <class Access, bool kContiguous>
struct Place {
  Access access;
  std::int64_t offset;
  /// The index of its first element along the line.
  std::int64_t index;

  HWY_INLINE Vector load(const float* operand) const { return access.load(operand + offset); }
  HWY_INLINE void store(Vector value, float* operand) const {
    access.store(value, operand + offset);
  }
  /// Loads from an array that has one value for each index along a line, such as class weights.
  HWY_INLINE Vector load_shared(const float* values) const {
    return kContiguous ? access.load(values + index) : splat(values[index]);
  }
  /// `value`, with `filler` in the lanes past the end of the line.
  HWY_INLINE Vector filled(Vector value, float filler) const {
    if constexpr (kContiguous && std::is_same_v<Access, Part>) {
      return select(hn::FirstN(Floats(), access.count), value, splat(filler));
    }
    return value;
  }
};

template <class Access, bool kContiguous>
struct Group {
  /// The group's first line in the panel, and its number of lines.
  std::int64_t first;
  std::int64_t lines;
  std::int64_t start;
  std::int64_t length;
  std::int64_t step;
  Access access;

  /// Calls `body(place)` for each vector.
  template <class Body>
  HWY_INLINE void for_each(const Body& body) const {
    visit(0, length, body);
  }

  /// The maximum of each line. It may miss a NaN.
  HWY_INLINE Vector largest(const float* x) const {
    constexpr float kLowest = -std::numeric_limits<float>::infinity();
    Vector most = splat(kLowest);
    for_each([&](auto at) { most = hn::Max(most, at.filled(at.load(x), kLowest)); });
    return kContiguous ? hn::MaxOfLanes(Floats(), most) : most;
  }

  /// The sum of `term(place)`. A long line is summed in blocks, which are added in double.
  template <class Term>
  HWY_INLINE Vector sum(const Term& term) const {
    constexpr std::int64_t kBlock = kContiguous ? 128 * kLanes : 128;
    std::array<double, kLanes> totals = {};
    PerLine rounded;
    for (std::int64_t begin = 0; begin < length; begin += kBlock) {
      Vector block = splat(0);
      visit(begin, std::min(kBlock, length - begin),
            [&](auto at) { block += at.filled(term(at), 0); });
      if constexpr (kContiguous) block = hn::SumOfLanes(Floats(), block);
      if (length <= kBlock) return block;
      const PerLine lanes = unpack(block);
      for (std::int64_t i = 0; i < kLanes; ++i) totals[i] += lanes[i];
    }
    for (std::int64_t i = 0; i < kLanes; ++i) rounded[i] = static_cast<float>(totals[i]);
    return pack(rounded);
  }

  /// Stores exp(x - largest) in `powers`, and returns their sum, which keeps any NaN.
  HWY_INLINE Vector exponentiate(const float* x, float* powers) const {
    const Vector most = largest(x);
    return sum([&](auto at) {
      if constexpr (kContiguous) {
        fetch_ahead(x + at.offset);
        fetch_ahead(powers + at.offset);
      }
      const Vector power = exp(at.load(x) - most);
      at.store(power, powers);
      return power;
    });
  }

  /// log(sum(exp(x - most))), where `most` is the largest, so that the sum is NaN or at least 1.
  HWY_INLINE Vector log_sum(const float* x, Vector most) const {
    const Vector total = sum([&](auto at) { return exp(at.load(x) - most); });
    return select(hn::IsNaN(total), total, hn::Log(Floats(), total));
  }

  HWY_INLINE Vector pack(const PerLine& values) const {
    return kContiguous ? splat(values[0]) : access.load(values.data());
  }
  HWY_INLINE PerLine unpack(Vector values) const {
    PerLine lanes;
    Whole().store(values, lanes.data());
    return lanes;
  }

  template <class Body>
  HWY_INLINE void visit(std::int64_t begin, std::int64_t count, const Body& body) const {
    if constexpr (kContiguous) {
      for_each_vector(count, [&]<class Lanes>(std::int64_t i, Lanes lanes) {
        body(Place<Lanes, true>{lanes, start + begin + i, begin + i});
      });
    } else {
      for (std::int64_t i = begin; i < begin + count; ++i) {
        body(Place<Access, false>{access, start + (i * step), i});
      }
    }
  }
};

/// Calls `body(group)` for each group of a panel.
template <class Body>
HWY_INLINE void for_each_group(const LinePanel& panel, const Body& body) {
  if (panel.step == 1) {
    for (std::int64_t line = 0; line < panel.lines; ++line) {
      body(Group<Whole, true>{line, 1, panel.offset(line, 0), panel.length, 1, {}});
    }
    return;
  }
  for_each_vector(panel.lines, [&]<class Access>(std::int64_t line, Access access) {
    body(Group<Access, false>{line, std::min(kLanes, panel.lines - line), line, panel.length,
                              panel.step, access});
  });
}

}  // namespace opweave::kernels::HWY_NAMESPACE::panels
HWY_AFTER_NAMESPACE();

#endif
