// The 8-bit kernels at sizes that span several tiles, steps and blocks, and in engines. The CPU
// rounds in the same order, so every result is equal to its.

#include <algorithm>
#include <set>

#include "cuda/captured.hpp"
#include "like_cpu.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using ::testing::Contains;
using ::testing::Not;
using ::testing::StartsWith;
using enum DType;

constexpr Device kGpu{DeviceType::cuda};

/// Values from all of the dtype's range.
Array bytes(const Shape& shape, DType dtype, unsigned seed = 0) {
  Floats values = noise(shape, seed).to_vector();
  for (float& value : values) value = std::floor(128 * value) + (dtype == u8 ? 128 : 0);
  return Array::from_values(shape, values).astype(dtype);
}

Array scalar(float value, DType dtype = f32) { return full({}, value).astype(dtype); }

Array scales(std::int64_t count, float about) { return mul(exp(noise({count}, 7)), scalar(about)); }

/// As `is_like_cpu`, with no tolerance and with only this family's kernels on the GPU.
template <class Function, class... Arrays>
::testing::AssertionResult is_exact_on(const char* family, const Function& function,
                                       const Arrays&... arrays) {
  const auto restricted = [&](const Array& first, const auto&... rest) {
    Policy policy;
    if (first.device() == kGpu) policy.only = {family};
    const FreshContext context(policy);
    return function(first, rest...);
  };
  return is_like_cpu(0, restricted, arrays...) << " on " << family;
}

Array matrix_sums(const Array& x, const Array& x_zero, const Array& w, const Array& w_zeros) {
  return quantized_matmul({x, {}, x_zero}, {w, {}, w_zeros});
}

TEST(Quantized, MatrixProductsAreExactAcrossTilesForEveryPairOfDTypes) {
  for (const char* family : {"cuda", "cublaslt"}) {
    for (const DType left : {u8, s8}) {
      for (const DType right : {u8, s8}) {
        // Whole words, single bytes, and stacks of which each factor is broadcast.
        for (const auto& [x, w] : {std::pair<Shape, Shape>{{2, 70, 200}, {200, 132}},
                                   {{67, 131}, {131, 70}},
                                   {{2, 1, 65, 72}, {3, 72, 8}},
                                   {{2, 65, 72}, {2, 72, 66}}}) {
          EXPECT_TRUE(is_exact_on(family, matrix_sums, bytes(x, left), bytes({}, left, 1),
                                  bytes(w, right, 2), bytes({w.back()}, right, 3)))
              << to_string(x) << to_string(left) << to_string(right);
        }
      }
    }
  }
}

TEST(Quantized, FactorsMayStartAtAnyByteAndHaveAnyRowStride) {
  for (const char* family : {"cuda", "cublaslt"}) {
    for (const std::int64_t start : {0, 1, 4}) {
      for (const std::int64_t width : {32, 34}) {
        const auto sums = [&](const Array& x, const Array& w) {
          const auto part = [&](const Array& a) { return a.slice(1, {start, start + 24}); };
          return quantized_matmul({part(x)}, {part(w).transpose()});
        };
        EXPECT_TRUE(is_exact_on(family, sums, bytes({5, width}, s8), bytes({8, width}, s8, 1)))
            << start << ' ' << width;
      }
    }
  }
}

TEST(Quantized, SumsThatMayOverflowAreLeftToOurKernelAndWrapAround) {
  constexpr std::int64_t kTerms = 1 << 17;
  const Array x = full({4, kTerms}, -128).astype(s8).to(kGpu);
  const auto call = [&] { return quantized_matmul({x.slice(0, {0, 1})}, {x.transpose()}); };
  EXPECT_EQ(explain(call).kernel, "cuda.quantized_matmul");
  EXPECT_TRUE(holds(call(), Floats(4, -0x1p31F)));
}

TEST(Quantized, SumsThatF32CannotHoldAreExact) {
  const auto sums = [](const Array& x, const Array& w) { return quantized_conv({x}, {w}); };
  const Array x = full({1, 144, 3, 3}, 127).astype(s8);
  const Array w = add(scrambled({8, 144, 3, 3}), scalar(165)).astype(s8);
  const auto is_too_fine = [](std::int64_t sum) { return sum > 1 << 24 && sum % 2 == 1; };
  ASSERT_TRUE(std::ranges::any_of(sums(x, w).to_vector<std::int64_t>(), is_too_fine));
  for (const char* family : {"cuda", "cublaslt", "cudnn"})
    EXPECT_TRUE(is_exact_on(family, sums, x, w));
}

TEST(Quantized, ConvolutionsAreExactAcrossTilesWithEverythingFused) {
  struct Layer {
    Shape x, weights;
    ConvOptions options;
    std::vector<const char*> families;
  };
  const Layer layers[] = {
      {{2, 32, 9, 8}, {72, 32, 3, 3}, {.padding = 1}, {"cuda", "cublaslt", "cudnn"}},
      {{1, 16, 12, 13},
       {8, 16, 3, 2},
       {.stride = {1, 2}, .padding = {2, 0}, .dilation = 2},
       {"cuda", "cublaslt", "cudnn"}},
      {{2, 80, 7, 7}, {68, 80, 1, 1}, {}, {"cuda", "cublaslt", "cudnn"}},
      {{2, 3, 20, 20}, {66, 3, 7, 7}, {.stride = 2, .padding = 3}, {"cuda", "cublaslt"}},
      {{1, 24, 9, 9}, {140, 12, 3, 3}, {.padding = 1, .groups = 2}, {"cuda", "cublaslt"}},
      {{1, 8, 4, 5, 6}, {6, 8, 3, 3, 3}, {.padding = 1}, {"cuda", "cublaslt"}},
      {{2, 20, 9, 9}, {40, 1, 3, 3}, {.padding = 1, .groups = 20}, {"cuda"}},
      {{1, 40, 12, 12}, {2, 40, 3, 3}, {}, {"cuda"}}};
  for (const Layer& layer : layers) {
    const std::int64_t filters = layer.weights[0];
    const auto call = [&](const Array& x, const Array& w, const Array& w_zeros) {
      const auto there = [&](const Array& a) { return a.to(x.device()); };
      Shape channels = Shape::filled(x.rank() - 1, 1);
      channels[0] = filters;
      const Quantized input{x, there(scalar(0.0137)), there(bytes({}, x.dtype(), 4))};
      const Quantized weights{w, there(scales(filters, 0.0002)), w_zeros};
      const Requantization then{
          .product = {there(scalar(0.0213)), there(scalar(-7, s8))},
          .residual = {there(bytes(channels, u8, 5)), there(scalar(0.0071)), there(scalar(99, u8))},
          .to = {there(scalar(0.0173)), there(scalar(31, u8))}};
      return std::function([=, bias = there(noise({filters}, 6)), options = layer.options] {
        return quantized_conv(input, weights, bias, then, options, {}, Epilogue().relu());
      });
    };
    for (const DType dtype : {u8, s8}) {
      const Array x = bytes(layer.x, dtype);
      const Array w = bytes(layer.weights, dtype, 1);
      const Array w_zeros = add(scrambled({filters}), scalar(dtype == u8 ? 128 : 0)).astype(dtype);
      const Floats expected = call(x, w, w_zeros)().to_vector();
      ASSERT_GT(std::set(expected.begin(), expected.end()).size(), 50) << "it saturates";
      const auto on_gpu = call(x.to(kGpu), w.to(kGpu), w_zeros.to(kGpu));
      for (const char* family : layer.families) {
        const FreshContext context({.only = {family}});
        EXPECT_TRUE(holds(on_gpu(), expected)) << family << to_string(layer.weights);
      }
    }
  }
}

TEST(Quantized, CublasLtIsTheGuessAndReadsSignedFactorsWhereTheyLie) {
  const Array x = bytes({40, 64}, s8).to(kGpu);
  const Array w = bytes({32, 64}, s8, 1).to(kGpu).transpose();
  const FreshContext context({.strict = true});
  const Explanation explanation = explain([&] { quantized_matmul({x}, {w}); });
  EXPECT_THAT(explanation.kernel, StartsWith("cublaslt.quantized_matmul/"));
  EXPECT_EQ(explanation.detail, "TN 32x40x64, on tensor cores");
}

TEST(Quantized, ConversionsAndSumsAreExactInPacksAndInTheirRest) {
  for (const DType dtype : {u8, s8}) {
    const Array scale = scalar(0.0137);
    const Array other = scalar(0.0213);
    const Array zero = bytes({}, dtype, 2);
    const Array x = bytes({3, 1001}, dtype);
    EXPECT_TRUE(is_like_cpu(
        0, [](const Array& a, const Array& s, const Array& z) { return quantize(a, {s, z}); },
        mul(noise({3, 1001}, 0), scalar(4)), scale, zero));
    EXPECT_TRUE(is_like_cpu(
        0, [](const Array& a, const Array& s, const Array& z) { return dequantize({a, s, z}); }, x,
        scale, zero));
    EXPECT_TRUE(is_like_cpu(
        0,
        [](const Array& a, const Array& s, const Array& t, const Array& z) {
          return requantize({a, s, z}, {t, z});
        },
        x, scale, other, zero));
    EXPECT_TRUE(is_like_cpu(
        0,
        [](const Array& a, const Array& b, const Array& s, const Array& t, const Array& z) {
          return quantized_add({a, s, z}, {b, t, z}, {t, z});
        },
        x, bytes({3, 1001}, dtype, 1), scale, other, zero));
  }
}

TEST(Quantized, PoolsAreExactInPacksAndWhereBlocksShareAWindow) {
  for (const DType dtype : {u8, s8}) {
    for (const char* layout : {"nchw", "nhwc"}) {
      const Array x = bytes({1, 16, 90, 70}, dtype).to_layout(layout);
      for (const Dims& kernel : {Dims{5, 4}, Dims{90, 70}}) {
        const auto means = [&](const Array& a, const Array& s, const Array& z) {
          return quantized_avg_pool({a, s, z}, {}, {.kernel = kernel, .padding = 1});
        };
        const auto whole_means = [&](const Array& a, const Array& s, const Array& z) {
          return quantized_avg_pool({a, s, z}, {s, z}, {.kernel = kernel});
        };
        EXPECT_TRUE(is_like_cpu(0, means, x, scalar(0.0137), bytes({}, dtype, 1)));
        EXPECT_TRUE(is_like_cpu(0, whole_means, x, scalar(0.0137), bytes({}, dtype, 1)));
      }
      EXPECT_TRUE(is_like_cpu(0, [](const Array& a) { return max_pool(a, {.kernel = 3}); }, x));
      EXPECT_TRUE(
          is_like_cpu(0, [](const Array& a) { return adaptive_max_pool(a, {.size = 20}); }, x));
      EXPECT_TRUE(is_like_cpu(0, [](const Array& a) { return global_max_pool(a); }, x));
    }
  }
}

TEST(Quantized, DynamicQuantizationFindsTheRangeOfManyBlocksAnewInEachReplay) {
  FreshContext context;
  context.set_stream(Stream::create(kGpu));
  for (const std::int64_t start : {0, 1}) {
    constexpr std::int64_t kSize = 20003;
    const Array x = noise({kSize + 1}, 0).to(kGpu).slice(0, {start, start + kSize});
    const Quantized out = dynamic_quantize(x);
    const auto call = [&] {
      dynamic_quantize(x, {into(out.values), into(out.scale), into(out.zero_point)});
    };
    call();
    const Captured graph(context.stream(kGpu), call);
    for (const auto& [place, extreme] :
         {std::pair(kSize - 1, 3.0F), {9000, -5.0F}, {17000, kNaN}}) {
      Floats values = noise({kSize}, 1).to_vector();
      values[place] = extreme;
      const Array next = Array::from_values({kSize}, values);
      transfer(next, x);
      graph.replay();
      context.synchronize();
      const Quantized expected = dynamic_quantize(next);
      EXPECT_TRUE(holds(out.values, expected.values.to_vector()));
      EXPECT_TRUE(holds(out.scale, expected.scale.to_vector()));
      EXPECT_TRUE(holds(out.zero_point, expected.zero_point.to_vector()));
    }
  }
}

/// A residual block, pools and a classifier, as a quantizer writes them: floating operators between
/// `dequantize` and `quantize`.
Graph qdq_network() {
  const auto body = [](const Array& x, const NamedArrays& a) {
    const auto stored = [](const Array& real, float scale) {
      const Quantization to{scalar(scale), scalar(100, u8)};
      return dequantize({quantize(real, to), to.scale, to.zero_point});
    };
    const auto weights = [&](const char* name) {
      return dequantize({a.at(name), a.at("scales")}, {.axis = 0});
    };
    const auto layer = [&](const Array& input, const char* name) {
      return conv(input, weights(name), a.at("bias"), {.padding = 1});
    };
    const Array first = stored(relu(layer(stored(x, 0.0107), "stem")), 0.0213);
    const Array second = stored(layer(first, "block"), 0.0571);
    const Array pooled = max_pool(stored(relu(add(first, second)), 0.0437), {.kernel = 2});
    const Array means = stored(global_avg_pool(pooled), 0.0319);
    return linear(means.reshape({x.shape()[0], 16}), weights("head"), a.at("bias"));
  };
  return graph_of(body, {{"stem", bytes({16, 3, 3, 3}, s8, 1)},
                         {"block", bytes({16, 16, 3, 3}, s8, 2)},
                         {"head", bytes({16, 16}, s8, 3)},
                         {"scales", scales(16, 0.002)},
                         {"bias", noise({16}, 4)}});
}

Floats on_the_cpu_engine(const Array& x) {
  return Engine(qdq_network(), {}).run({{"x", x}})[0].to_vector();
}

TEST(Quantized, AnEngineRunsAQdqGraphOnIntegerKernelsAndReplaysIt) {
  const Shape shape = {2, 3, 8, 8};
  for (const std::vector<std::string>& denied : {std::vector<std::string>{}, {"cublaslt"}}) {
    Engine engine(qdq_network(), {.deny = denied, .device = kGpu}, {.cuda_graph = true});
    const std::vector<std::string> steps = steps_for(engine, noise(shape, 0).to(kGpu));
    for (const char* op : {"quantized_conv", "quantized_avg_pool", "quantized_matmul"})
      EXPECT_THAT(steps, Contains(StartsWith(op)));
    for (const char* op : {"conv", "linear", "add", "dequantize"})
      EXPECT_THAT(steps, Not(Contains(StartsWith(op))));
    for (unsigned round = 0; round < 4; ++round) {
      const Array x = noise(shape, round);
      EXPECT_TRUE(holds(engine.run({{"x", x.to(kGpu)}})[0], on_the_cpu_engine(x)));
    }
  }
}

TEST(Quantized, AWarmRunOfAQdqGraphCanBeCapturedByTheCaller) {
  FreshContext context;
  context.set_stream(Stream::create(kGpu));
  Engine engine(qdq_network(), {.device = kGpu});
  const Array x = noise({2, 3, 8, 8}, 0).to(kGpu);
  Array out;
  engine.run({&x, 1}, {&out, 1});
  const Floats before = out.to_vector();
  const Captured graph(context.stream(kGpu), [&] { engine.run({&x, 1}, {&out, 1}); });
  const Array next = noise(x.shape(), 1);
  transfer(next, x);
  graph.replay();
  context.synchronize();
  EXPECT_TRUE(holds(out, on_the_cpu_engine(next)));
  EXPECT_NE(out.to_vector(), before);
}

}  // namespace
}  // namespace opweave::testing
