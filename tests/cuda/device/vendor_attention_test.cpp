// Half attention on cuDNN with default settings, forward and backward. Verify mode holds each call
// to the reference.

#include <cmath>

#include "cuda/device/like_cpu.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using enum DType;
using enum CausalAlignment;

constexpr Device kGpu{DeviceType::cuda};

/// Values from -1 to 1, which differ with `variety`.
Array noise(DType dtype, const Shape& shape, int variety = 0) {
  Floats values = scrambled({shape.product() + variety}).to_vector();
  values.erase(values.begin(), values.begin() + variety);
  for (float& value : values) value /= 50;
  return Array::from_values(shape, values).astype(dtype).to(kGpu);
}

Array on_gpu(DType dtype, const Shape& shape, const Floats& values) {
  return Array::from_values(shape, values).astype(dtype).to(kGpu);
}

/// A mask of [rows, columns] with `hidden` throughout the first rows, and in every third column.
Floats hiding(std::int64_t rows, std::int64_t columns, std::int64_t whole_rows, float hidden,
              float visible = 0) {
  Floats values;
  for (std::int64_t i = 0; i < rows * columns; ++i)
    values.push_back(i / columns < whole_rows || i % columns % 3 == 1 ? hidden : visible);
  return values;
}

struct Call {
  Call(DType dtype, std::int64_t queries, std::int64_t keys, std::int64_t batch = 1,
       std::int64_t group = 1)
      : query(noise(dtype, {batch, group, queries, 8}, 1)),
        key(noise(dtype, {batch, 1, keys, 8}, 2)),
        value(noise(dtype, {batch, 1, keys, 8}, 3)),
        grad(noise(dtype, query.shape(), 4)) {}

  AttentionResults<Array> forward() const {
    return attention_saving(query, key, value, mask, options, {}, lengths);
  }

  AttentionGradients<Array> backward(const AttentionResults<Array>& saved) const {
    return attention_backward(grad, query, key, value, saved.result, saved.log_sum_exp, mask,
                              options, gradients, lengths);
  }

  Array query, key, value, grad, mask, lengths;
  AttentionOptions options;
  AttentionGradients<Output> gradients = {.mask = {.request = Request::skip}};
};

void expect_on_cudnn(const std::function<void()>& call) {
  const Explanation explanation = explain(call);
  EXPECT_THAT(explanation.kernel, StartsWith("cudnn.attention")) << to_string(explanation);
  EXPECT_THAT(explanation.detail, HasSubstr("on tensor cores"));
}

void expect_right(const Call& call) {
  const FreshContext context({.verify = true});
  AttentionResults<Array> saved;
  expect_on_cudnn([&] { call.forward(); });
  ASSERT_NO_THROW(saved = call.forward());
  expect_on_cudnn([&] { call.backward(saved); });
  EXPECT_NO_THROW(call.backward(saved));
  EXPECT_EQ(stats().failure_fallbacks, 0);
}

TEST(VendorAttention, TakesOperandsOfABucketsLengthWhereTheyLie) {
  Call call(bf16, 128, 128, 1, 2);
  call.query = noise(bf16, {1, 128, 2, 8}).permute({0, 2, 1, 3});
  call.options.causal = true;
  expect_right(call);
  EXPECT_THAT(explain([&] { call.forward(); }).detail, HasSubstr(" 0 operands copied"));
}

TEST(VendorAttention, TakesEveryBandAtAnyLengths) {
  for (const AttentionOptions& options :
       {AttentionOptions{.scale = 0.3},
        {.causal = true},
        {.causal = true, .alignment = bottom_right},
        {.causal = true, .left_window_size = 4},
        {.alignment = bottom_right, .left_window_size = 2, .right_window_size = 3},
        {.left_window_size = 5}}) {
    for (const auto& [queries, keys] : {std::pair{19, 33}, {33, 19}}) {
      SCOPED_TRACE(text(queries, " by ", keys, ", left window ", options.left_window_size));
      Call call(f16, queries, keys);
      call.options = options;
      expect_right(call);
    }
  }
}

TEST(VendorAttention, TakesEveryKindOfMask) {
  for (const std::int64_t size : {20, 128}) {
    for (const Array& mask :
         {on_gpu(boolean, {size, size}, hiding(size, size, 0, 0, 1)),
          on_gpu(boolean, {2, 1, 1, size}, hiding(2, size, 0, 0, 1)), noise(bf16, {size}),
          noise(bf16, {2, 1, size, size}), noise(f32, {size, 1}), noise(f32, {size, size})}) {
      SCOPED_TRACE(to_string(mask.descriptor()));
      Call call(bf16, size, size, 2);
      call.mask = mask;
      expect_right(call);
    }
  }
}

TEST(VendorAttention, GivesTheGradientOfAMask) {
  for (const Array& mask : {noise(f16, {2, 18, 21}), noise(f32, {2, 1, 1, 21})}) {
    Call call(f16, 18, 21, 2, 2);
    call.mask = mask;
    call.options.causal = true;
    call.gradients = {};
    expect_right(call);
  }
}

TEST(VendorAttention, CombinesAMaskWithCausalityFromTheEndOfACache) {
  Call call(f16, 18, 40, 2);
  call.mask = noise(f16, {40});
  call.options = {.causal = true, .alignment = bottom_right};
  expect_right(call);
  call.lengths = on_gpu(i32, {2}, {25, 7});
  expect_right(call);
}

TEST(VendorAttention, RowsThatAMaskHidesWholeGiveWhatTheCpuDoes) {
  Call call(bf16, 20, 40, 1, 2);
  call.gradients = {};
  for (const float hidden : {-kInfinity, -3e38F, -1e4F}) {
    SCOPED_TRACE(hidden);
    call.mask = on_gpu(bf16, {20, 40}, hiding(20, 40, 3, hidden));
    // The reference's f64 scores keep digits under such a mask that f32 scores lose.
    if (hidden == -1e4F) call.query = on_gpu(bf16, call.query.shape(), Floats(call.query.size()));
    expect_right(call);
  }
  call.mask = on_gpu(bf16, {20, 40}, hiding(20, 40, 3, -kInfinity));
  const FreshContext context({.verify = true});
  for (const UndefinedRows rows : {UndefinedRows::nan, UndefinedRows::zero}) {
    call.options.undefined_rows = rows;
    expect_on_cudnn([&] { call.forward(); });
    EXPECT_NO_THROW(call.forward());
  }
}

TEST(VendorAttention, WhatLiesPastALengthHasNoEffect) {
  Call call(f16, 17, 128, 2);
  call.lengths = on_gpu(i64, {2}, {30, 9});
  call.options = {.causal = true, .alignment = bottom_right};
  const Array nans = on_gpu(f16, {2, 1, 98, 8}, Floats(2 * 98 * 8, kNaN));
  for (const Array& cache : {call.key, call.value}) copy(nans, {}, into(cache.slice(2, {30})));
  expect_right(call);
}

TEST(VendorAttention, ALengthOutOfRangeIsReported) {
  Call call(f16, 17, 20);
  call.lengths = on_gpu(i32, {}, {21});
  expect_on_cudnn([&] { call.forward(); });
  EXPECT_TRUE(fails([&] { call.forward().result.to_vector(); }, ErrorCode::invalid_argument,
                    {"lengths has 21"}));
}

TEST(VendorAttention, DecodingStaysOnOurKernel) {
  for (const Call& call : {Call(f16, 1, 300, 1, 32), Call(f16, 4, 300, 1, 4), Call(f32, 64, 64)})
    EXPECT_THAT(explain([&] { call.forward(); }).kernel, StartsWith("cuda.attention"));
}

TEST(VendorAttention, DropoutDrawsTheReferencesMask) {
  for (const std::int64_t keys : {23, 128}) {
    Call call(f16, 20, keys, 2, 2);
    call.options = {.dropout = 0.1, .seed = 7, .offset = 4001};
    expect_right(call);
    call.options.causal = true;
    call.options.alignment = bottom_right;
    call.lengths = on_gpu(i32, {2}, {23, 11});
    expect_right(call);
  }
  Call call(bf16, 20, 40);
  call.options = {.dropout = 0.3};
  call.mask = on_gpu(bf16, {20, 40}, hiding(20, 40, 3, -3e38F));
  call.gradients = {};
  expect_right(call);
}

// A row without a softmax is ours to answer only if cuDNN's result for it looks irregular. This
// prints what the caller gets, and the test above fails if it is wrong.
TEST(Questions, WhatAWhollyHiddenRowGives) {
  Call call(bf16, 128, 128);
  call.mask = on_gpu(bf16, {128, 128}, hiding(128, 128, 1, -kInfinity));
  expect_on_cudnn([&] { call.forward(); });
  const auto [result, log_sum_exp] = call.forward();
  EXPECT_EQ(result.to_vector()[0], 0);
  EXPECT_EQ(log_sum_exp.to_vector()[0], -kInfinity);

  // Without a mask nothing is repaired, so scores that are all -inf show cuDNN's own answer.
  call.mask = {};
  call.key = on_gpu(bf16, call.key.shape(), Floats(call.key.size(), 1));
  call.query = on_gpu(bf16, call.query.shape(), Floats(call.query.size(), -kInfinity));
  const auto [raw, raw_log_sum_exp] = call.forward();
  std::cout << "for a row whose scores are all -inf, cuDNN gives " << raw.to_vector()[0]
            << " and a log-sum-exp of " << raw_log_sum_exp.to_vector()[0] << '\n';
}

}  // namespace
}  // namespace opweave::testing
