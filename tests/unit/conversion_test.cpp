#include <bit>
#include <numeric>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Conversion, EveryPairOfLayoutsKeepsTheValues) {
  const char* const layouts[] = {"nchw", "nhwc", "chwn", "nChw8c", "nChw16c", "Nchw4n", "ncHw2h"};
  for (const DType dtype : {DType::u8, DType::f16, DType::f32, DType::i64}) {
    // Large enough for several tiles and two threads, with a tail on every axis.
    const Array plain = iota({3, 37, 25, 27}).astype(DType::i32).astype(DType::u8).astype(dtype);
    const Floats expected = plain.to_vector();
    for (const char* from : layouts) {
      const Array source = plain.to_layout(from);
      for (const char* to : layouts) {
        const Array converted = source.to_layout(to);
        const FreshContext oracle({.only = {"reference"}});
        ASSERT_EQ(converted.to_vector(), expected) << from << " to " << to;
      }
    }
  }
}

TEST(Conversion, HalvesRoundAsTheReferenceDoes) {
  // Bit patterns of every exponent: exact values, ties of both types, and their neighbours.
  Floats values;
  for (std::uint32_t high = 0; high < (1U << 20); ++high) {
    if (high % 128 > 24) continue;
    for (const std::uint32_t low : {0U, 1U, 0xFFFU})
      values.push_back(std::bit_cast<float>((high << 12) | low));
  }
  const Array source = Array::from_values({std::ssize(values)}, values);
  for (const DType half : {DType::bf16, DType::f16}) {
    const Array fast = source.astype(half);
    const FreshContext oracle({.only = {"reference"}});
    EXPECT_TRUE(holds(fast, source.astype(half).to_vector())) << to_string(half);
  }
}

TEST(Conversion, EveryHalfWidensAsTheReferenceDoes) {
  std::vector<std::uint16_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  for (const DType half : {DType::bf16, DType::f16}) {
    const Array source = Array::borrow(bits.data(), {half, {std::ssize(bits)}});
    const Array fast = source.astype(DType::f32);
    const FreshContext oracle({.only = {"reference"}});
    EXPECT_TRUE(holds(fast, source.to_vector())) << to_string(half);
  }
}

TEST(Conversion, LargeIntegersStayExact) {
  const std::vector<std::int64_t> values = {(std::int64_t{1} << 62) + 1,
                                            -(std::int64_t{1} << 53) - 1};
  const Array x = Array::from_values({2}, values);
  for (const char* family : {"highway", "reference"}) {
    const FreshContext context({.only = {family}});
    EXPECT_EQ(add(x, Array::zeros(x.descriptor())).to_vector<std::int64_t>(), values);
  }
}

TEST(Conversion, FloatsSaturateAsIntegers) {
  const Array x = Array::from_values({5}, {300.0F, -300.0F, -3.9F, kNaN, kInfinity});
  EXPECT_TRUE(holds(x.astype(DType::s8), {127, -128, -3, 0, 127}));
  EXPECT_TRUE(holds(x.astype(DType::u8), {255, 0, 0, 0, 255}));
}

TEST(Conversion, AnotherDtypeMustBeAskedFor) {
  const Array half = Array::zeros({DType::f16, {2}});
  EXPECT_TRUE(fails([&] { copy(iota({2}), {}, into(half)); }, ErrorCode::dtype));
  EXPECT_TRUE(holds(copy(iota({2}), {DType::f16}, into(half)), {0, 1}));
}

}  // namespace
}  // namespace opweave::testing
