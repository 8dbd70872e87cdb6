// Every other graph that the backend makes has an engine, which cuDNN compiles. What it was told
// is then run on the host, and verified against the reference.

#include "cuda/cudnn/support.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;
using enum DType;

class Graphs : public Cudnn {
 protected:
  Graphs() { cudnn().compiles = true; }

  /// Runs it with cuDNN's best variant among those of a form.
  static void expect_right(const std::function<void()>& call, std::string_view form = "",
                           Policy policy = {}) {
    policy.only = {"cudnn"};
    policy.verify = true;
    while (true) {
      const FreshContext context(policy);
      const std::int64_t runs = count_runs();
      const Explanation explanation = explain(call);
      if (explanation.kernel.find(form) == std::string::npos) {
        policy.deny.push_back(explanation.kernel);
        continue;
      }
      EXPECT_NO_THROW(call()) << to_string(explanation);
      EXPECT_GT(count_runs(), runs);
      return;
    }
  }

  static std::int64_t count_runs() {
    static std::int64_t runs = 0;
    cudnn().on_run = [](const auto&) { return ++runs, 0.0; };
    return runs;
  }

  static ::testing::AssertionResult declines(const std::function<void()>& call,
                                             const std::string& reason, Policy policy = {}) {
    policy.only = {"cudnn"};
    const FreshContext context(policy);
    return fails(call, ErrorCode::unsupported, {reason});
  }
};

TEST_F(Graphs, ConvolutionWithBiasAndResidualIsPrecompiled) {
  cudnn().compiles = false;
  for (const DType dtype : {f32, f16, bf16}) {
    for (const char* layout : {"nchw", "nhwc"}) {
      const Array x = noise(dtype, {2, 8, 4, 4}, layout);
      const Array w = noise(dtype, {8, 8, 3, 3}, layout);
      const Array bias = noise(dtype, {8});
      const Array y = noise(dtype, x.shape(), layout);
      const auto call = [&] {
        conv(x, w, bias, {.padding = 1}, into(y), Epilogue().add(y).relu());
      };
      const FreshContext context;
      const Explanation explanation = explain(call);
      EXPECT_THAT(explanation.kernel, HasSubstr("rectified"));
      EXPECT_EQ(explanation.outputs[0].action, Action::in_place);
      expect_right(call);
    }
  }
}

TEST_F(Graphs, QuantizedConvolutionSumsOnTensorCores) {
  const auto bytes = [](DType dtype, const Shape& shape) {
    return abs(mul(noise(f32, shape), full({}, 120).to(kGpu))).astype(dtype);
  };
  const Quantized x{bytes(u8, {2, 16, 5, 6}), {}, bytes(u8, {})};
  const Quantized w{bytes(s8, {8, 16, 3, 3})};
  expect_right([&] { quantized_conv(x, w, {}, {}, {.padding = 1}); });
  EXPECT_TRUE(last_plan_has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
}

TEST_F(Graphs, CompiledEpiloguesKeepNaN) {
  Floats values = counting(8 * 16, -64);
  values[5] = kNaN;
  const Array x = Array::from_values({1, 8, 4, 4}, values).astype(f16).to_layout("nhwc").to(kGpu);
  const Array w = noise(f16, {8, 8, 1, 1}, "nhwc");
  const Array bias = noise(f16, {8});
  const Array scale = noise(f16, {8, 1, 1});
  expect_right([&] { conv(x, w, bias, {}, {}, Epilogue().add(x).relu().mul(scale)); }, "compiled");
  expect_right([&] { conv(x, w, bias, {}, {}, Epilogue().silu().gelu_tanh().sigmoid()); },
               "compiled");
}

TEST_F(Graphs, AnOperandThatBroadcastsAlongPixelsIsLeftToOurPass) {
  const Array x = noise(bf16, {2, 8, 3, 3}, "nhwc");
  const Array w = noise(bf16, {8, 8, 1, 1}, "nhwc");
  const Array by_column = noise(bf16, {3});
  const FreshContext context({.only = {"cudnn.conv/compiled:eng7_k24=29"}});
  EXPECT_THAT(explain([&] { conv(x, w, {}, {}, {}, Epilogue().relu().add(by_column)); }).detail,
              HasSubstr("passes after it: 1"));
}

TEST_F(Graphs, TransposedConvolutionWithBias) {
  for (const auto& [layout, form] : {std::pair{"nhwc", "compiled"}, {"nchw", "plain"}}) {
    const Array x = noise(bf16, {1, 8, 4, 4}, layout);
    const Array w = noise(bf16, {8, 8, 3, 3}, layout);
    const Array bias = noise(bf16, {8});
    expect_right([&] { conv_transpose(x, w, bias); }, form);
  }
}

TEST_F(Graphs, AttentionWithEverythingAtOnce) {
  const Array query = noise(f16, {2, 2, 9, 16});
  const Array key = noise(f16, {2, 1, 12, 16});
  const Array mask = noise(f16, {9, 12});
  const Array length = full({}, 10).astype(i32).to(kGpu);
  const AttentionOptions options{.causal = true, .dropout = 0.1, .left_window_size = 4};
  AttentionResults<Array> saved;
  expect_right([&] { attention(query, key, key); });
  expect_right([&] { saved = attention_saving(query, key, key, mask, options, {}, length); });
  for (const bool deterministic : {false, true}) {
    const Request of_mask = deterministic ? Request::skip : Request::write;
    expect_right(
        [&] {
          attention_backward(query, query, key, key, saved.result, saved.log_sum_exp, mask, options,
                             {.mask = {.request = of_mask}}, length);
        },
        "", {.deterministic = deterministic});
  }
}

TEST_F(Graphs, AttentionDeclinesWhatItCannotDo) {
  const Array x = noise(f16, {1, 2, 20, 8});
  const Array wide = noise(f32, x.shape());
  const Array odd = noise(f16, {1, 2, 20, 12});
  const Array masks = noise(f16, {2, 20});
  EXPECT_TRUE(declines([&] { attention(wide, wide, wide); }, "f16 or bf16"));
  EXPECT_TRUE(declines([&] { attention(odd, odd, odd); }, "multiples of 8"));
  EXPECT_TRUE(declines([&] { attention(x, x, x, masks, {.selective = true}); }, "replace"));
}

}  // namespace
}  // namespace opweave::testing
