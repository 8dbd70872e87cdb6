#include "core/layout/overlap.hpp"

#include <rapidcheck.h>

#include <algorithm>

#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

Descriptor any_descriptor() {
  const auto between = [](int low, int high) {
    return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
  };
  Shape shape;
  Dims strides;
  for (int axis = between(0, 4); axis > 0; --axis) {
    shape.push_back(between(0, 19) == 0 ? 0 : between(1, 5));
    strides.push_back(between(-24, 40));
  }
  Block block;
  if (!shape.empty() && between(0, 3) == 0)
    block = {between(0, shape.size() - 1), 1 << between(1, 2)};
  return Descriptor::strided(*rc::gen::element(DType::u8, DType::f16, DType::f32, DType::f64),
                             shape, strides, block);
}

bool always(const std::function<void()>& property) {
  // RapidCheck takes its seed from the environment alone. One that is already set wins.
  setenv("RC_PARAMS", "seed=1 max_success=5000", 0);
  return rc::check(property);
}

TEST(Overlap, AgreesWithBruteForce) {
  static const std::array<std::byte, 8192> memory{};
  std::map<Overlap, int> outcomes;
  EXPECT_TRUE(always([&] {
    const Descriptor a = any_descriptor();
    const Descriptor b = any_descriptor();
    const int distance = *rc::gen::resize(100, rc::gen::inRange(-100, 100));
    const auto others = bytes_of(b);
    const bool shared = std::ranges::any_of(bytes_of(a), [&](std::int64_t byte) {
      return std::ranges::binary_search(others, byte - distance);
    });
    const Overlap truth = shared ? Overlap::yes : Overlap::no;
    const Region first{&memory[4096], &a};
    const Region second{&memory[4096 + distance], &b};
    ++outcomes[truth];
    RC_ASSERT(overlap(first, second, kThoroughSearch) == truth);
    const Overlap quick = overlap(first, second, kQuickSearch);
    RC_ASSERT(quick == truth || quick == Overlap::maybe);
  }));
  EXPECT_GT(outcomes[Overlap::yes], 500);
  EXPECT_GT(outcomes[Overlap::no], 500);
}

TEST(Overlap, WithItselfAgreesWithBruteForce) {
  std::map<bool, int> outcomes;
  EXPECT_TRUE(always([&] {
    const Descriptor d = any_descriptor();
    const auto bytes = bytes_of(d);
    const bool repeats = std::ranges::adjacent_find(bytes) != bytes.end();
    ++outcomes[repeats];
    RC_ASSERT(self_overlap(d) == (repeats ? Overlap::yes : Overlap::no));
  }));
  EXPECT_GT(outcomes[true], 250);
  EXPECT_GT(outcomes[false], 250);
}

TEST(Overlap, SlicesOfOneBufferAreQuicklyShownApart) {
  const Array buffer = Array::empty({DType::f32, {8, 96, 56, 56}, "nhwc"});
  const auto quick = [](const Array& a, const Array& b) {
    return overlap({a.data(), &a.descriptor()}, {b.data(), &b.descriptor()}, kQuickSearch);
  };
  EXPECT_EQ(quick(buffer.slice(1, {0, 64}), buffer.slice(1, {64})), Overlap::no);
  EXPECT_EQ(quick(buffer.slice(1, {0, 65}), buffer.slice(1, {64})), Overlap::yes);
  EXPECT_EQ(quick(buffer.slice(3, {0, {}, 2}), buffer.slice(3, {1, {}, 2})), Overlap::no);
}

}  // namespace
}  // namespace opweave::testing
