// The paths of the losses, dropout and the optimizers that only sizes beyond the conformance cases'
// reach.

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

using enum DType;

Array small(const Shape& shape, DType dtype = f32) { return sin(scrambled(shape)).astype(dtype); }

Array targets_for(Shape scores) {
  const std::int64_t classes = scores[1];
  scores.erase(1);
  std::vector<std::int64_t> values(scores.product());
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = i % 5 == 1 ? -100 : ((i * 7919) + classes - 1) % classes;
  return Array::from_values(scores, values);
}

TEST(CrossEntropy, ServesLinesOfAnyLengthAndNumber) {
  const CrossEntropyOptions options{.reduction = Reduction::none, .label_smoothing = 0.1};
  const auto loss = [&](const Array& x, const Array& targets, const Array& weights) {
    return cross_entropy(x, targets, weights, options);
  };
  const auto gradient = [&](const Array& x, const Array& targets, const Array& weights) {
    return cross_entropy_backward(loss(x, targets, weights), x, targets, weights, options);
  };
  for (const Shape& shape : {Shape{3, 9001}, Shape{7, 300}, Shape{300, 37}, Shape{4500, 3},
                             Shape{2, 700, 21}, Shape{2, 21, 150}}) {
    const Array weights = exp(small({shape[1]}));
    EXPECT_TRUE(is_like_cpu(2e-5, loss, small(shape), targets_for(shape), weights));
    EXPECT_TRUE(is_like_cpu(2e-5, gradient, small(shape), targets_for(shape), weights));
    EXPECT_TRUE(is_like_cpu(2e-2, gradient, small(shape, bf16), targets_for(shape), weights));
  }
}

TEST(Losses, AreSummedAcrossBlocks) {
  const auto nll = [](const Array& x, const Array& t, const Array& w) { return nll_loss(x, t, w); };
  EXPECT_TRUE(
      is_like_cpu(1e-6, nll, exp(small({5000, 3})), targets_for({5000, 3}), exp(small({3}))));
  for (const std::int64_t start : {0, 1}) {
    const auto mse = [&](const Array& a, const Array& b) {
      return mse_loss(a.slice(0, {start}), b.slice(0, {start}));
    };
    EXPECT_TRUE(is_like_cpu(1e-6, mse, small({40003}), scrambled({40003})));
  }
}

TEST(Dropout, HasTheMaskOfTheCpuInEveryLayout) {
  const auto drop = [](const Array& x) { return dropout(x, {.seed = -9, .offset = 0xFFFFFFF0}); };
  const auto drop_rows = [&](const Array& x) { return drop(x.slice(3, {0, 8})); };
  for (const DType dtype : {f32, f16, bf16}) {
    for (const char* layout : {"nchw", "nhwc", "nChw8c"}) {
      EXPECT_TRUE(is_like_cpu(0, drop, scrambled({3, 11, 5, 7}, dtype, layout)));
      EXPECT_TRUE(is_like_cpu(0, drop, scrambled({2, 16, 4, 8}, dtype, layout)));
    }
    EXPECT_TRUE(is_like_cpu(0, drop_rows, scrambled({2, 3, 5, 16}, dtype)));
  }
}

TEST(Optimizers, StepInPacksWithATail) {
  const auto adamw = [](const Array& parameter, const Array& grad, const Array& moment) {
    const auto [updated, first, second] =
        adamw_step(copy(parameter), grad, copy(moment), abs(moment), {.learning_rate = 0.5});
    return add(updated.astype(f32), add(first, second));
  };
  const auto sgd = [](const Array& parameter, const Array& grad) {
    return sgd_step(copy(parameter), grad, {}, {.learning_rate = 0.5}).parameter;
  };
  const Shape shape = {2503};
  EXPECT_TRUE(is_like_cpu(1e-5, adamw, small(shape), cos(small(shape)), scrambled(shape)));
  EXPECT_TRUE(is_like_cpu(1e-2, adamw, small(shape, bf16), small(shape), scrambled(shape)));
  EXPECT_TRUE(is_like_cpu(0, sgd, scrambled(shape, f16), abs(scrambled(shape, f16))));
}

}  // namespace
}  // namespace opweave::testing
