// Pooling, resize and padding at sizes that take several blocks, or whose windows threads share.

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

constexpr double kSumTolerance = 1e-4;

/// Windows shared within a warp, a block and several blocks, by groups across images, groups across
/// lanes and packs.
std::vector<Array> large_images() {
  return {scrambled({3, 25, 7, 7}),
          scrambled({1, 9, 50, 61}),
          scrambled({1, 2, 190, 201}),
          scrambled({2, 20, 70, 71}, DType::f32, "nhwc"),
          scrambled({9, 3, 60, 80}, DType::f32, "nhwc"),
          scrambled({1, 136, 30, 31}, DType::f32, "nhwc")};
}

TEST(SharedWindows, GiveMeansAndMaxima) {
  for (const Array& image : large_images()) {
    for (const Dims& size : {Dims{1, 1}, Dims{2, 1}}) {
      const auto mean = [&](const Array& x) { return adaptive_avg_pool(x, {size}); };
      const auto maximum = [&](const Array& x) { return adaptive_max_pool(x, {size}); };
      EXPECT_TRUE(is_like_cpu(kSumTolerance, mean, image));
      EXPECT_TRUE(is_like_cpu(0, maximum, image));
    }
  }
}

TEST(SharedWindows, FindTheFirstMaximumOrTheLastNaN) {
  const auto indices = [](const Array& x) { return adaptive_max_pool_saving(x, {{2, 1}}).indices; };
  const Array lowest = Array::from_values({}, Floats{-kInfinity});
  for (const Array& image : large_images()) {
    EXPECT_TRUE(is_like_cpu(0, indices, image));
    EXPECT_TRUE(is_like_cpu(0, indices, log(image)));
    EXPECT_TRUE(is_like_cpu(0, indices, add(image, lowest)));
  }
}

TEST(SharedWindows, CoverThreeAxes) {
  const auto mean = [](const Array& x) {
    return avg_pool(x, {.kernel = {20, 5, 4}, .padding = 2});
  };
  EXPECT_TRUE(is_like_cpu(kSumTolerance, mean, scrambled({1, 2, 20, 6, 7})));
}

TEST(SharedWindows, GatherTheGradientOfALargeUpsampling) {
  using enum ResizeOptions::Mode;
  for (const ResizeOptions::Mode mode : {nearest, linear, cubic}) {
    const auto gradient = [&](const Array& grad) {
      return resize_backward(grad, {1, 8, 1, 2}, {.size = Dims{90, 300}, .mode = mode});
    };
    // Sums of many thousand terms cancel, so the tolerance is that of their magnitudes.
    for (const char* layout : {"nchw", "nhwc"})
      EXPECT_TRUE(is_like_cpu(kSumTolerance, gradient,
                              abs(scrambled({1, 8, 90, 300}, DType::f32, layout))));
  }
}

TEST(TapTables, SpanSeveralBlocks) {
  const ResizeOptions options{.size = 700, .mode = ResizeOptions::Mode::cubic};
  const auto forward = [&](const Array& x) { return resize(x, options); };
  const auto backward = [&](const Array& g) { return resize_backward(g, {1, 2, 300}, options); };
  const auto unpool = [](const Array& g) { return adaptive_avg_pool_backward(g, {1, 2, 700}); };
  EXPECT_TRUE(is_like_cpu(kSumTolerance, forward, scrambled({1, 2, 300})));
  EXPECT_TRUE(is_like_cpu(kSumTolerance, backward, scrambled({1, 2, 700})));
  EXPECT_TRUE(is_like_cpu(kSumTolerance, unpool, scrambled({1, 2, 300})));
}

TEST(MaxPoolBackward, FollowsAPoolsIndicesThroughManyBlocks) {
  const auto gradient = [](const Array& x) {
    const auto [values, indices] =
        max_pool_saving(x, {.kernel = 3, .stride = 2, .ceil_mode = true});
    return max_pool_backward(values, indices, x.shape());
  };
  for (const Array& image : large_images()) EXPECT_TRUE(is_like_cpu(0, gradient, image));
}

TEST(MaxPoolBackward, FollowsIndicesThatNoPoolWouldGive) {
  const auto gradient = [](const Array& grad, const Array& indices) {
    return max_pool_backward(grad, indices, {2, 8, 2, 5, 5});
  };
  const Array one = Array::from_values<std::int64_t>({}, {1});
  for (const char* layout : {"ncdhw", "ndhwc"}) {
    const Array grad = scrambled({2, 8, 3, 2, 7}, DType::f32, layout);
    EXPECT_TRUE(is_like_cpu(0, gradient, grad, sub(abs(grad).astype(DType::i64), one)));
  }
}

TEST(MaxPoolBackward, ReportsAnIndexOutOfRangeAndWritesNothing) {
  const Device gpu{DeviceType::cuda};
  const Array grad = full({2, 3, 400}, 1).to(gpu);
  const Array grad_x = full({2, 3, 6}, 7).to(gpu);
  for (const std::int64_t bad : {-2, 6}) {
    std::vector<std::int64_t> values(grad.size());
    values.back() = bad;
    const Array indices = Array::from_values(grad.shape(), values).to(gpu);
    EXPECT_TRUE(fails(
        [&] { max_pool_backward(grad, indices, grad_x.shape(), into(grad_x)).to_vector(); },
        ErrorCode::invalid_argument, {"indices holds " + std::to_string(bad), "expected -1 to 5"}));
    EXPECT_TRUE(holds(grad_x, Floats(grad_x.size(), 7)));
  }
}

TEST(Padding, TakesAnyOrderOfAxes) {
  for (const PadMode mode :
       {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    const PadOptions options{.before = {2, 0, 1}, .after = {3, 0, 4}, .mode = mode, .value = 3};
    const auto forward = [&](const Array& x) { return pad(x, options); };
    const auto backward = [&](const Array& grad) { return pad_backward(grad, options); };
    for (const char* layout : {"abcd", "acdb", "dbac", "cbda"}) {
      EXPECT_TRUE(is_like_cpu(0, forward, scrambled({11, 4, 8, 5}, DType::f16, layout)));
      EXPECT_TRUE(is_like_cpu(0, backward, scrambled({11, 9, 8, 10}, DType::f32, layout)));
    }
  }
}

}  // namespace
}  // namespace opweave::testing
