// Reductions, running sums and softmax at sizes that reach each way of sharing lines among threads.

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

/// Along axis 1: rows for a thread, part of a warp, a block, several rounds and several blocks,
/// aligned or not; then columns, wide and narrow, for one member, a block and several blocks.
std::vector<Shape> lines() {
  return {{300, 3},     {37, 136},   {11, 77},     {3, 2048},    {2, 17001},    {2, 70003},
          {2, 3, 2100}, {3, 21, 40}, {2, 150, 19}, {1, 2500, 3}, {2, 1100, 24}, {1, 300, 132}};
}

/// From -1 to 1.
Array fractions(const Shape& shape, DType dtype = DType::f32) {
  return div(scrambled(shape), full({}, 50)).astype(dtype);
}

TEST(Reductions, AreExactForWholeNumbers) {
  using Function = Array (*)(const Array&, const ReduceOptions&, const Output&);
  for (const Shape& shape : lines()) {
    for (const DType dtype : {DType::f32, DType::bf16, DType::i32}) {
      const Array values = scrambled(shape, dtype);
      for (const Function reduce : std::initializer_list<Function>{sum, min, argmax, all}) {
        const auto along = [&](const Array& x) { return reduce(x, {Dims{1}}, {}); };
        EXPECT_TRUE(is_like_cpu(0, along, values));
      }
    }
  }
}

TEST(Reductions, TakeAxesThatLieApartInAnyLayout) {
  for (const Shape& shape : {Shape{40, 3, 23, 23}, {9, 16, 16, 16}, {50, 24, 1, 2}}) {
    for (const char* layout : {"nchw", "nhwc", "nChw16c"}) {
      const Array image = scrambled(shape, DType::f32, layout);
      for (const Dims& axes : {Dims{0, 2, 3}, Dims{1, 3}, Dims{0, 1, 2, 3}}) {
        EXPECT_TRUE(is_like_cpu(0, [&](const Array& x) { return sum(x, {axes}); }, image));
        EXPECT_TRUE(is_like_cpu(0, [&](const Array& x) { return argmin(x, {axes}); }, image));
      }
    }
  }
}

TEST(Reductions, FindTheFirstNaNOfAnyPart) {
  const auto position = [](const Array& x) { return argmin(x, {Dims{1}}); };
  for (const Shape& shape : lines()) EXPECT_TRUE(is_like_cpu(0, position, log(scrambled(shape))));
}

TEST(Reductions, KeepSmallDeviationsFarFromZero) {
  const auto forward = [](const Array& x) { return variance(x, {Dims{1}}); };
  const auto backward = [](const Array& grad, const Array& x) {
    return variance_backward(grad, x, {Dims{1}});
  };
  for (const Shape& shape : lines()) {
    const Array x = add(fractions(shape), full({}, 40000));
    EXPECT_TRUE(is_like_cpu(1e-6, forward, x));
    EXPECT_TRUE(is_like_cpu(1e-6, backward, full(forward(x).shape(), shape[1]), x));
  }
}

TEST(Reductions, GiveGradientsOfTiesAndProducts) {
  const auto of_max = [](const Array& grad, const Array& x) {
    return max_backward(grad, x, {Dims{1}});
  };
  const auto of_prod = [](const Array& grad, const Array& x) {
    return prod_backward(grad, x, {Dims{1}});
  };
  for (const Shape& shape : lines()) {
    const Array grad = scrambled(sum(scrambled(shape), {Dims{1}}).shape());
    EXPECT_TRUE(is_like_cpu(1e-6, of_max, grad, scrambled(shape)));
    EXPECT_TRUE(is_like_cpu(1e-6, of_prod, grad, exp(div(scrambled(shape), full({}, 5000)))));
  }
}

TEST(RunningSums, CarryAcrossRoundsAndParts) {
  for (const Shape& shape : lines()) {
    for (const DType dtype : {DType::f32, DType::i32}) {
      for (const bool backwards : {false, true}) {
        const auto running = [&](const Array& x) {
          return cumsum(x, {.axis = 1, .exclusive = backwards, .reverse = backwards});
        };
        EXPECT_TRUE(is_like_cpu(0, running, scrambled(shape, dtype)));
      }
    }
  }
}

TEST(Softmax, NormalizesLinesOfAnyLength) {
  // Scaled, so that the tolerance is relative.
  const auto scaled = [](const Array& x, const Array& length) {
    return mul(softmax(x, {1}), length);
  };
  const auto logarithm = [](const Array& x) { return log_softmax(x, {1}); };
  const auto backward = [](const Array& grad, const Array& result) {
    return log_softmax_backward(grad, result, {1});
  };
  for (const Shape& shape : lines()) {
    const Array x = fractions(shape);
    EXPECT_TRUE(is_like_cpu(1e-5, scaled, x, full({}, shape[1])));
    EXPECT_TRUE(is_like_cpu(1e-2, logarithm, fractions(shape, DType::bf16)));
    EXPECT_TRUE(is_like_cpu(1e-5, backward, abs(x), logarithm(x)));
  }
}

TEST(Softmax, RereadsALongRowThatItOverwrites) {
  const auto in_place = [](const Array& x) {
    const Array copied = x.astype(DType::f32);
    return log_softmax(copied, {}, into(copied));
  };
  for (const Shape& shape : {Shape{3, 16500}, Shape{1, 70003}})
    EXPECT_TRUE(is_like_cpu(1e-5, in_place, fractions(shape)));
}

TEST(Softmax, IgnoresPartsThatAreMasked) {
  Floats values(70000, -kInfinity);
  values[3] = values[69000] = 1;
  for (const Shape& shape : {Shape{70000}, Shape{8750, 8}}) {
    const auto along = [](const Array& x) { return softmax(x, {0}); };
    EXPECT_TRUE(is_like_cpu(1e-6, along, Array::from_values(shape, values)));
  }
}

// It takes 4 GiB, and minutes on an emulated device.
TEST(Softmax, DISABLED_ReachesBeyondTwoBillionElements) {
  constexpr std::int64_t kLength = (std::int64_t{1} << 31) + 4096;
  const Array x = Array::zeros({DType::bf16, {kLength}}, kGpu);
  const Array end = x.slice(0, {kLength - 2, kLength});
  copy(Array::from_values({2}, Floats{200, 200}).astype(DType::bf16).to(kGpu), {}, into(end));
  softmax(x, {}, into(x));
  EXPECT_TRUE(holds(end, {0.5, 0.5}));
  EXPECT_EQ(argmax(x).to_vector<std::int64_t>()[0], kLength - 2);
  cumsum(x, {}, into(x));
  EXPECT_TRUE(holds(end, {0.5, 1}));
}

}  // namespace
}  // namespace opweave::testing
