// Sizes that reach each way of tiling attention, and are too large for the conformance matrix.
// They are in f32, which cuDNN leaves to our own kernels.

#include <cmath>
#include <random>

#include "like_cpu.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};
constexpr AttentionOptions kCached{.causal = true, .alignment = CausalAlignment::bottom_right};

Array noise(const Shape& shape, unsigned seed) {
  std::mt19937 generator(seed);
  Floats values(shape.product());
  for (float& value : values) value = std::normal_distribution<float>()(generator);
  return Array::from_values(shape, values);
}

struct Operands {
  Operands(const Shape& q, const Shape& k, std::int64_t value_size, const Array& mask = {})
      : query(noise(q, 1)), key(noise(k, 2)), mask(mask) {
    const auto as_wide = [&](Shape shape) {
      shape.back() = value_size;
      return shape;
    };
    value = noise(as_wide(k), 3);
    grad = noise(as_wide(q), 4);
  }

  /// The result, the log-sum-exp and the gradients.
  std::vector<Array> run(Device device, const AttentionOptions& options) const {
    const Array q = query.to(device);
    const Array k = key.to(device);
    const Array v = value.to(device);
    const Array m = mask ? mask.to(device) : mask;
    const Array n = lengths ? lengths.to(device) : lengths;
    const auto [result, sums] = attention_saving(q, k, v, m, options, {}, n);
    const auto grads =
        attention_backward(grad.to(device), q, k, v, result, sums, m, options, {}, n);
    return {result, sums, grads.query, grads.key, grads.value, grads.mask};
  }

  /// Gives each sequence of the batch a length, and fills its keys and values past that with NaN.
  Operands& with_lengths(const std::vector<std::int64_t>& values) {
    lengths = Array::from_values({std::ssize(values)}, values);
    for (int i = 0; i < std::ssize(values); ++i) {
      for (const Array& cache : {key, value}) {
        const Array unused = cache.index(0, i).slice(1, {values[i], cache.shape()[2]});
        fill({.shape = unused.shape(), .value = kNaN}, into(unused));
      }
    }
    return *this;
  }

  Array query;
  Array key;
  Array value;
  Array mask;
  Array grad;
  Array lengths;
};

void expect_as_on_cpu(const Operands& operands, const AttentionOptions& options = {}) {
  const std::vector<Array> expected = operands.run({}, options);
  const std::vector<Array> results = operands.run(kGpu, options);
  for (std::size_t output = 0; output < expected.size() && expected[output]; ++output) {
    const Floats wanted = expected[output].to_vector();
    const Floats got = results[output].to_vector();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      ASSERT_THAT(got[i], ::testing::NanSensitiveFloatNear(wanted[i], 1e-4F))
          << "at " << i << " of output " << output;
    }
  }
}

TEST(Attention, CrossesTilesWithGroupedHeadsCausalityAndDropout) {
  AttentionOptions options = kCached;
  options.dropout = 0.3;
  expect_as_on_cpu({{2, 6, 50, 12}, {2, 2, 90, 12}, 7}, options);
  expect_as_on_cpu({{1, 140, 5}, {1, 70, 5}, 5}, options);
  expect_as_on_cpu({{1, 70, 5}, {1, 200, 5}, 5}, {.causal = true});
}

TEST(Attention, TakesHeadsWiderThanASlice) { expect_as_on_cpu({{1, 66, 200}, {1, 130, 200}, 133}); }

TEST(Attention, SumsAMasksGradientOverEachAxisThatItLacks) {
  for (const Shape& mask : {Shape{}, Shape{70}, Shape{66, 1}, Shape{66, 70}, Shape{4, 1, 1},
                            Shape{2, 1, 1, 70}, Shape{2, 4, 66, 70}}) {
    SCOPED_TRACE(to_string(mask));
    expect_as_on_cpu({{2, 4, 66, 3}, {2, 2, 70, 3}, 2, noise(mask, 5)}, kCached);
  }
}

TEST(Attention, DecodesWithTeamsOfEverySize) {
  for (const std::int64_t size : {8, 24, 128, 256}) {
    SCOPED_TRACE(size);
    expect_as_on_cpu({{3, 2, size}, {1, 150, size}, 16}, kCached);
    expect_as_on_cpu({{2, 1, 16}, {2, 40, 16}, size, noise({40}, 5)});
  }
}

TEST(Attention, SplitsALongCacheToFillTheDevice) {
  const Array query = noise({4, 1, 8}, 1);
  const Array cache = noise({1, 4500, 8}, 2);
  const auto decode = [](const Array& q, const Array& kv) { return attention(q, kv, kv); };
  EXPECT_TRUE(is_like_cpu(1e-5, decode, query, cache));
  const Array q = query.to(kGpu);
  const Array kv = cache.to(kGpu);
  EXPECT_EQ(explain([&] { decode(q, kv); }).detail, "the keys in 36 parts");
}

TEST(Attention, CountsARowUnderAFiniteMaskOnce) {
  for (const float hidden : {-1e9F, std::numeric_limits<float>::lowest()}) {
    Operands padded({2, 70, 4}, {1, 90, 4}, 3, full({70, 90}, 0));
    fill({.shape = {3, 90}, .value = hidden}, into(padded.mask.slice(0, {0, 3})));
    expect_as_on_cpu(padded);
    expect_as_on_cpu(padded, kCached);
  }
}

TEST(Attention, SelectsScoresAndAnswersUndefinedRowsAsTheCpuDoes) {
  for (const std::int64_t queries : {4, 70}) {
    for (const UndefinedRows rows :
         {UndefinedRows::zero_if_hidden, UndefinedRows::nan, UndefinedRows::zero}) {
      const Operands o({1, queries, 8}, {1, 300, 8}, 8, relu(noise({2, queries, 300}, 5)));
      fill({.shape = {1, 8}, .value = kNaN}, into(o.key.index(1, 7)));
      fill({.shape = {1, 8}, .value = kInfinity}, into(o.key.index(1, 200)));
      fill({.shape = {300}, .value = -kInfinity}, into(o.mask.index(0, 0).index(0, 1)));
      fill({.shape = {2, 300}, .value = 0}, into(o.mask.index(0, 1).slice(0, {0, 2})));
      fill({.shape = {1, 300}, .value = 3e38}, into(o.value.index(2, 0)));
      const auto attend = [&](const Array& q, const Array& k, const Array& v, const Array& mask) {
        return attention(q, k, v, mask, {.undefined_rows = rows, .selective = true});
      };
      EXPECT_TRUE(is_like_cpu(1e-4, attend, o.query, o.key, o.value, o.mask));
    }
  }
}

TEST(Attention, CausalityHidesANaN) {
  for (const std::int64_t queries : {4, 70}) {
    Operands late_value({1, queries, 8}, {1, 70, 8}, 8);
    fill({.shape = {1, 8}, .value = kNaN}, into(late_value.value.index(1, 69)));
    expect_as_on_cpu(late_value, kCached);
    Operands early_grad({1, queries, 8}, {1, 70, 8}, 8);
    fill({.shape = {1, 8}, .value = kNaN}, into(early_grad.grad.index(1, 1)));
    expect_as_on_cpu(early_grad, kCached);
  }
}

TEST(Attention, TilesStopAtEachLengthAndSkipWhatIsOutsideTheWindow) {
  Operands operands({3, 2, 70, 4}, {3, 1, 280, 4}, 3, noise({70, 280}, 5));
  operands.with_lengths({275, 0, 50});
  expect_as_on_cpu(operands);
  expect_as_on_cpu(operands, {.dropout = 0.3, .left_window_size = 3, .right_window_size = 70});
  expect_as_on_cpu(
      operands,
      {.causal = true, .alignment = CausalAlignment::bottom_right, .left_window_size = 100});
}

TEST(Attention, DecodesOnlyThePartsOfACacheThatAreInUse) {
  Operands operands({4, 2, 3, 8}, {4, 1, 600, 8}, 8, noise({600}, 5));
  operands.with_lengths({600, 0, 2, 257});
  for (const std::int64_t window : {-1, 0, 300}) {
    SCOPED_TRACE(window);
    AttentionOptions options = kCached;
    options.left_window_size = window;
    expect_as_on_cpu(operands, options);
  }
}

TEST(Attention, SplitsOnlyTheKeysInTheWindow) {
  const Array query = noise({4, 1, 8}, 1).to(kGpu);
  const Array cache = noise({1, 4500, 8}, 2).to(kGpu);
  AttentionOptions options = kCached;
  options.left_window_size = 255;
  EXPECT_EQ(explain([&] { attention(query, cache, cache, {}, options); }).detail,
            "the keys in 2 parts");
}

TEST(Attention, AWindowHidesANaN) {
  AttentionOptions options = kCached;
  options.left_window_size = 5;
  for (const std::int64_t queries : {4, 70}) {
    Operands early_value({1, queries, 8}, {1, 80, 8}, 8);
    fill({.shape = {1, 8}, .value = kNaN}, into(early_value.value.index(1, 76 - queries)));
    expect_as_on_cpu(early_value, options);
    Operands late_grad({1, queries, 8}, {1, 80, 8}, 8);
    fill({.shape = {1, 8}, .value = kNaN}, into(late_grad.grad.index(1, queries - 1)));
    expect_as_on_cpu(late_grad, options);
  }
}

TEST(Attention, CountsAWindowUnderAFiniteMaskOnce) {
  Operands operands({1, 1, 70, 4}, {1, 1, 200, 4}, 3, full({200}, -1e9));
  expect_as_on_cpu(operands.with_lengths({190}),
                   {.alignment = CausalAlignment::bottom_right, .left_window_size = 20});
}

}  // namespace
}  // namespace opweave::testing
