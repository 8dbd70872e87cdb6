// The short ways to write arrays and calls: operators, numbers, subscripts, braces and printing.

#include <cmath>
#include <concepts>
#include <sstream>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;

TEST(Arithmetic, TakesArraysAndNumbersOnEitherSide) {
  const Array x = array({1.F, 2.F, 4.F});
  EXPECT_TRUE(holds(x + x, {2, 4, 8}));
  EXPECT_TRUE(holds((2 * x) - 1, {1, 3, 7}));
  EXPECT_TRUE(holds(1 - x, {0, -1, -3}));
  EXPECT_TRUE(holds(4 / x, {4, 2, 1}));
  EXPECT_TRUE(holds(-x / 2.0, {-0.5, -1, -2}));
  EXPECT_TRUE(holds(mul(x, 0.5F), {0.5, 1, 2}));
  EXPECT_TRUE(holds(pow(2, x), {2, 4, 16}));
  EXPECT_TRUE(holds(maximum(x, 3), {3, 3, 4}));
  EXPECT_TRUE(holds(where(x > 1, x, 0), {0, 2, 4}));
  EXPECT_TRUE(holds(where(x > 1, 0, x), {1, 0, 0}));
}

TEST(Arithmetic, IntegersBehaveAsThoseOfTheLanguage) {
  const Array n = array({-7, 7});
  EXPECT_TRUE(holds(n / 2, {-3, 3}));
  EXPECT_TRUE(holds(n % 2, {-1, 1}));
  EXPECT_TRUE(holds(n & 3, {1, 3}));
  EXPECT_TRUE(holds(n | 8, {-7, 15}));
  EXPECT_TRUE(holds(n ^ 1, {-8, 6}));
  EXPECT_TRUE(holds(~n, {6, -8}));
  constexpr std::int64_t kOdd = (std::int64_t{1} << 60) + 1;
  EXPECT_EQ((Array::scalar(0, DType::i64) + kOdd).item<std::int64_t>(), kOdd);
}

TEST(Arithmetic, ANumberTakesTheDtypeOfTheArrayOrIsRefused) {
  const Array x = array({1, 2});
  for (const DType dtype : {DType::f16, DType::bf16, DType::f64, DType::u8})
    EXPECT_EQ((x.astype(dtype) * 3).dtype(), dtype);
  EXPECT_TRUE(fails([&] { mul(x, 0.5); }, ErrorCode::dtype, {"mul: got the float 0.5", "i32"}));
  EXPECT_TRUE(fails([&] { add(x.astype(DType::u8), 256); }, ErrorCode::dtype, {"256", "u8"}));
  EXPECT_TRUE(fails([&] { add(x.astype(DType::f16), 1e6); }, ErrorCode::dtype, {"f16"}));
  EXPECT_TRUE(fails([] { Array::scalar(~std::uint64_t{0}, DType::i64); }, ErrorCode::dtype));
  EXPECT_TRUE(fails([] { add(Array(), 1); }, ErrorCode::invalid_argument, {"add"}));
}

TEST(Arithmetic, AFloatIsRefusedJustWhereItWouldBecomeInfinite) {
  for (const auto& [dtype, limit] : {std::pair(DType::f16, 0x1.ffep15 - 0x1p-9),
                                     {DType::bf16, 0x1.ffp127 - 0x1p103},
                                     {DType::f32, 0x1.ffffffp127}}) {
    const double below = std::nextafter(limit, 0);
    EXPECT_TRUE(std::isfinite(Array::scalar(below, dtype).item<double>()));
    EXPECT_TRUE(std::isinf(array({limit}).astype(dtype).item<double>()));
    EXPECT_TRUE(fails([&] { Array::scalar(-limit, dtype); }, ErrorCode::dtype));
    EXPECT_EQ(Array::scalar(kInfinity, dtype).item(), kInfinity);
  }
}

TEST(Arithmetic, AComparisonGivesElementsAndIsNoCondition) {
  const Array x = array({0.F, 1.F, kNaN});
  EXPECT_TRUE(holds(x == 0, {1, 0, 0}));
  EXPECT_TRUE(holds(0 != x, {0, 1, 1}));
  EXPECT_TRUE(holds(1 > x, {1, 0, 0}));
  EXPECT_TRUE(holds((x >= 0) & (x < 1), {1, 0, 0}));
  EXPECT_TRUE(holds(~(x <= 0) | (x > 5), {0, 1, 1}));
  EXPECT_TRUE((x[1] == 1).item<bool>());
  static_assert(!std::constructible_from<bool, decltype(x == 0)>);
  static_assert(!std::constructible_from<bool, decltype((x > 0) & (x < 1))>);
  static_assert(!std::equality_comparable<Array>);
}

TEST(Arithmetic, CompoundAssignmentWritesTheElements) {
  const Array x = iota({2, 2});
  x += 1;
  x[0] *= 10;
  x -= x.transpose();
  EXPECT_TRUE(holds(x, {0, 17, -17, 0}));
  EXPECT_TRUE(fails([&] { freeze(x) += 1; }, ErrorCode::read_only));
}

TEST(Arithmetic, ANumberIsNotACallOfItsOwn) {
  const Array x = iota({3}).astype(DType::bf16);
  const FreshContext context({.strict = true});
  EXPECT_EQ((x * 2)[2].item(), 4);
  EXPECT_EQ(to_string(x), "[0, 1, 2]");
  EXPECT_EQ(stats().kernel_runs, 1);
  EXPECT_THAT(explain([&] { mul(x, 2); }).problem, HasSubstr("mul"));
}

TEST(Arithmetic, IsTracedIntoGraphsAndElementwisePrograms) {
  const Array x = array({-1.F, 2.F});
  const auto formula = [](const Array& a) { return std::vector{where(a > 0, (2 * a) + 1, 0)}; };
  const Elementwise program =
      Elementwise::trace([&](std::span<const Array> a) { return formula(a[0]); }, {&x, 1});
  EXPECT_EQ(program.operands().size(), 1);
  EXPECT_TRUE(holds(elementwise(program)[0], {0, 5}));
  Engine engine(Graph{.inputs = {{"x"}}, .body = [&](const NamedArrays& a) {
                        EXPECT_THAT(to_string(a.at("x")), HasSubstr("symbolic"));
                        return formula(a.at("x"));
                      }});
  EXPECT_TRUE(holds(engine.run({{"x", x}})[0], {0, 5}));
}

TEST(Elements, ListsGiveTheirShapeAndDtype) {
  const Array matrix = array({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  EXPECT_EQ(matrix.descriptor(), Descriptor(DType::f64, {2, 3}));
  EXPECT_TRUE(holds(matrix, counting(6, 1)));
  EXPECT_EQ(array({{1}, {2}}).descriptor(), Descriptor(DType::i32, {2, 1}));
  EXPECT_EQ(array({{{{true, false}}}}).descriptor(), Descriptor(DType::boolean, {1, 1, 1, 2}));
  EXPECT_EQ(array<float>({1, 2}).dtype(), DType::f32);
  EXPECT_TRUE(fails([] { array({{1, 2}, {3, 4, 5}}); }, ErrorCode::shape, {"3 items", "2"}));
  EXPECT_TRUE(fails([] { array({{1, 2}, {3}}); }, ErrorCode::shape));
}

TEST(Elements, ItemTakesExactlyOne) {
  EXPECT_EQ(sum(iota({4})).item<float>(), 6);
  EXPECT_EQ(iota({2, 3})[-1][1].item<std::int32_t>(), 4);
  EXPECT_TRUE(fails([] { iota({2}).item(); }, ErrorCode::shape, {"item", "[2]"}));
  EXPECT_TRUE(fails([] { iota({0}).item(); }, ErrorCode::shape));
  EXPECT_TRUE(fails([] { Array().item(); }, ErrorCode::invalid_argument));
}

TEST(Elements, AssigningToASubscriptWritesThrough) {
  const Array x = iota({3, 2});
  x[0][1] = 9;
  x[1] = x[0];
  x[2] = array({7});
  EXPECT_TRUE(holds(x, {0, 9, 0, 9, 7, 7}));
  x[{.start = 1}] = x[{.stop = 2}];
  x.index(1, 0).assign(-1);
  EXPECT_TRUE(holds(x, {-1, 9, -1, 9, -1, 9}));
  static_assert(!std::is_assignable_v<Subscript&, Array>);
  EXPECT_TRUE(fails([&] { x[0] = iota({3}); }, ErrorCode::shape));
  EXPECT_TRUE(fails([&] { freeze(x)[0] = 1; }, ErrorCode::read_only));
  EXPECT_TRUE(fails([] { array({1, 2})[0] = 0.5; }, ErrorCode::dtype));
}

TEST(Braces, ServeEveryListValuedOption) {
  const Array x = full({1, 2, 4, 4}, 1);
  EXPECT_TRUE(holds(sum(x, {.axes = {2, 3}}), {16, 16}));
  EXPECT_EQ(sum(x, {.axes = {0}}).shape(), Shape({2, 4, 4}));
  EXPECT_EQ(sum(x, {.axes = {}}).rank(), 0);
  EXPECT_EQ(sum(x, {.axes = Dims()}).shape(), x.shape());
  EXPECT_EQ(variance(x, {.axes = {1, 2}}).shape(), Shape({1, 4}));
  EXPECT_EQ(max_pool(x, {.kernel = {3, 3}}).shape(), Shape({1, 2, 1, 1}));
  EXPECT_EQ(avg_pool(x, {.kernel = {3, 3}, .stride = {1, 2}, .padding_end = {0, 1}}).shape(),
            Shape({1, 2, 2, 2}));
  EXPECT_EQ(resize(x, {.size = {3, 5}}).shape(), Shape({1, 2, 3, 5}));
  EXPECT_TRUE(holds(range({.integers = {1, 6, 2}}), {1, 3, 5}));
}

TEST(Braces, ServeListsOfArrays) {
  const Array a = array({1.F, 2.F});
  const Array last = array({1});
  EXPECT_TRUE(holds(concat({a, -a}), {1, 2, -1, -2}));
  EXPECT_TRUE(holds(add_n({a, a, a}), {3, 6}));
  EXPECT_TRUE(holds(index(iota({2, 2}), {last, last}), {3}));
  EXPECT_TRUE(holds(index_put(a, Array::scalar(5), {last}), {1, 5}));
}

TEST(Shorthands, ALayerNeedsNoPlaceholders) {
  const Array x = full({1, 1, 2}, 1);
  const Array w = full({1, 1, 1}, -2);
  const Array bias = array({3.F});
  const Epilogue twice = Epilogue().mul(Array::scalar(2));
  EXPECT_TRUE(holds(conv(x, w, {.padding = 1}), {0, -2, -2, 0}));
  EXPECT_TRUE(holds(conv(x, w, {.stride = 2}, twice), {-4}));
  EXPECT_TRUE(holds(conv(x, w, bias, {.stride = 2}, twice), {2}));
  EXPECT_TRUE(holds(conv_transpose(x, w, {.stride = 2}), {-2, 0, -2}));
  EXPECT_TRUE(holds(conv_transpose(x, w, {.stride = 2}, twice), {-4, 0, -4}));
  EXPECT_TRUE(holds(conv_transpose(x, w, bias, {.stride = 2}, twice), {2, 6, 2}));
  EXPECT_TRUE(holds(matmul(w, x, twice), {-4, -4}));
  EXPECT_TRUE(holds(linear(w, w[0], twice), {8}));
  EXPECT_TRUE(holds(linear(w, w[0], bias, twice), {14}));
  EXPECT_TRUE(holds(conv(x, w, {}, {}), {-2, -2}));
}

TEST(Printing, AlignsTheElementsInRows) {
  std::ostringstream stream;
  const Array x = array({{0.1F, -20.F}, {kNaN, kInfinity}});
  stream << x << ' ' << x.shape() << ' ' << x.dtype();
  EXPECT_EQ(stream.str(), "[[0.1, -20],\n [nan, inf]] [2, 2] f32");
  EXPECT_EQ(to_string(iota({2, 1, 2})), "[[[0, 1]],\n\n [[2, 3]]]");
  EXPECT_EQ(to_string(array({true, false})), "[ true, false]");
  EXPECT_EQ(to_string(Array::scalar(9007199254740993, DType::i64)), "9007199254740993");
  EXPECT_EQ(to_string(iota({0, 3})), "[]");
  EXPECT_EQ(to_string(Array()), "<no array>");
}

TEST(Printing, ShowsOnlyTheEdgesOfALargeArray) {
  EXPECT_EQ(to_string(iota({1001})), "[   0,    1,    2, ...,  998,  999, 1000]");
  const std::string row = "[1, 1, 1, ..., 1, 1, 1]";
  const std::string rows = row + ",\n " + row + ",\n " + row;
  EXPECT_EQ(to_string(Array::scalar(1).broadcast_to({1 << 20, 1 << 20})),
            "[" + rows + ",\n ...,\n " + rows + "]");
  EXPECT_EQ(to_string(iota({1, 35, 9, 9}, "nChw16c")), to_string(iota({1, 35, 9, 9})));
  std::istringstream lines(to_string(iota({1000})));
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 80);
}

}  // namespace
}  // namespace opweave::testing
