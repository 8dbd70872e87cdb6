// The paths of copies and maps that only sizes beyond the conformance cases' reach.

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

using enum DType;

constexpr DType kOfEachSize[] = {s8, f16, f32, i64};

Array transposed(const Array& x) { return x.transpose().to_layout("row_major"); }

TEST(Transpose, CoversSeveralTilesWithRaggedEdges) {
  for (const DType dtype : kOfEachSize)
    EXPECT_TRUE(is_like_cpu(0, transposed, scrambled({2, 131, 70}, dtype)));
}

TEST(Transpose, CoversNarrowTiles) {
  for (const std::int64_t width : {2, 3, 5, 8, 17}) {
    EXPECT_TRUE(is_like_cpu(0, transposed, scrambled({2, 2100, width})));
    EXPECT_TRUE(is_like_cpu(0, transposed, scrambled({2, width, 2100}, bf16)));
  }
}

TEST(Transpose, ConvertsAndAccumulatesInTiles) {
  const auto add_transposed = [](const Array& x, const Array& before) {
    return copy(x.transpose(), {.dtype = f32}, add_to(copy(before)));
  };
  for (const DType dtype : kOfEachSize)
    EXPECT_TRUE(is_like_cpu(0, add_transposed, scrambled({67, 70}, dtype), scrambled({70, 67})));
}

TEST(Transpose, EntersAndLeavesBlocks) {
  const auto blocked = [](const Array& x) { return x.to_layout("nChw8c"); };
  const auto plain = [](const Array& x) { return x.to_layout("nchw"); };
  EXPECT_TRUE(is_like_cpu(0, blocked, scrambled({2, 19, 23, 25})));
  EXPECT_TRUE(is_like_cpu(0, plain, scrambled({2, 19, 23, 25}, f16, "nChw16c")));
}

TEST(Move, FinishesALongRunWithItsTail) {
  for (const DType dtype : kOfEachSize) {
    for (const std::int64_t start : {0, 1, 2}) {
      const auto copy_rest = [&](const Array& x) { return copy(x.slice(0, {.start = start})); };
      const auto fill_rest = [&](const Array& x) {
        const Array filled = copy(x);
        const Array part = filled.slice(0, {.start = start, .stop = -2});
        fill({.shape = part.shape(), .dtype = dtype, .value = -77}, into(part));
        return copy(filled);
      };
      EXPECT_TRUE(is_like_cpu(0, copy_rest, scrambled({20001}, dtype)));
      EXPECT_TRUE(is_like_cpu(0, fill_rest, scrambled({20001}, dtype)));
    }
  }
}

TEST(Move, JoinsAndSplitsRowsInEveryUnit) {
  for (const std::int64_t width : {33, 34, 36, 40, 48}) {
    const auto join = [](const Array& x) { return concat(std::array{x, x}, {.axis = 1}); };
    const auto second = [&](const Array& x) { return split(x, {.sizes = width, .axis = 1})[1]; };
    EXPECT_TRUE(is_like_cpu(0, join, scrambled({400, width}, s8)));
    EXPECT_TRUE(is_like_cpu(0, second, scrambled({400, 2 * width}, s8)));
  }
}

TEST(Packs, LeaveATailInEachRow) {
  const auto add_rows = [](const Array& x, const Array& before) {
    Array sum = copy(before);
    copy(x.slice(1, {.stop = 301}), {.dtype = f32}, add_to(sum.slice(1, {.stop = 301})));
    return sum;
  };
  const auto rounded = [](const Array& x) { return x.astype(bf16); };
  for (const DType dtype : {f32, f16, bf16, boolean}) {
    EXPECT_TRUE(is_like_cpu(0, add_rows, scrambled({9, 304}, dtype), scrambled({9, 312})));
    EXPECT_TRUE(is_like_cpu(0, rounded, scrambled({2301}, dtype)));
  }
}

TEST(Packs, RepeatAnOperand) {
  const auto sum = [](const Array& a, const Array& b) { return add(a, b); };
  const auto spread = [](const Array& x) { return x.broadcast_to({5, 24}).astype(f16); };
  for (const DType dtype : {f32, f16, bf16}) {
    EXPECT_TRUE(is_like_cpu(0, sum, scrambled({5, 24}, dtype), scrambled({5, 1}, dtype)));
    EXPECT_TRUE(is_like_cpu(0, sum, scrambled({}, dtype), scrambled({301}, dtype)));
    EXPECT_TRUE(is_like_cpu(0, spread, scrambled({5, 1}, dtype)));
  }
}

TEST(Packs, HoldBools) {
  const auto compare = [](const Array& a, const Array& b) { return less(a, b); };
  const auto choose = [](const Array& mask, const Array& a, const Array& b) {
    return where(mask, a, b);
  };
  for (const DType dtype : {f32, bf16}) {
    const Array x = scrambled({7, 43}, dtype);
    const Array zero = Array::zeros({dtype, {}});
    EXPECT_TRUE(is_like_cpu(0, compare, x, zero));
    EXPECT_TRUE(is_like_cpu(0, choose, less(x, zero), x, zero));
    EXPECT_TRUE(is_like_cpu(0, choose, less(scrambled({9, 1}, dtype), zero),
                            scrambled({9, 16}, dtype), zero));
  }
}

}  // namespace
}  // namespace opweave::testing
