// Biases, residuals and activations after the vendors' convolutions and GEMMs, in half types.

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using enum DType;

constexpr Device kGpu{DeviceType::cuda};

Array noise(DType dtype, const Shape& shape, std::string_view layout = "row_major") {
  return div(scrambled(shape), full({}, 50)).astype(dtype).to_layout(layout).to(kGpu);
}

/// The call is right, and the vendor writes its half result where it belongs.
Explanation expect_no_detour(const std::function<void()>& call, const std::string& vendor) {
  const FreshContext context({.verify = true});
  const Explanation explanation = explain(call);
  EXPECT_THAT(explanation.kernel, StartsWith(vendor));
  EXPECT_TRUE(explanation.conversions.empty()) << to_string(explanation);
  EXPECT_EQ(explanation.outputs[0].action, Action::direct) << to_string(explanation);
  EXPECT_NO_THROW(call());
  return explanation;
}

TEST(VendorEpilogue, NoActivationTakesAHalfResultThroughF32) {
  for (const DType dtype : {f16, bf16}) {
    const Array x = noise(dtype, {16, 24});
    const Array w = noise(dtype, {8, 24});
    const Array image = noise(dtype, {1, 8, 5, 5}, "nhwc");
    const Array filters = noise(dtype, {8, 8, 3, 3}, "nhwc");
    const Array depthwise = noise(dtype, {8, 1, 3, 3}, "nhwc");
    for (const Array& bias : {Array(), noise(dtype, {8}), noise(f32, {8})}) {
      for (const Epilogue& epilogue : {Epilogue().relu(), Epilogue().gelu(), Epilogue().silu()}) {
        if (!bias || bias.dtype() == dtype)
          expect_no_detour([&] { linear(x, w, bias, {}, epilogue); }, "cublaslt");
        expect_no_detour([&] { conv(image, filters, bias, {}, {}, epilogue); }, "cudnn");
        expect_no_detour([&] { conv(image, depthwise, bias, {.groups = 8}, {}, epilogue); },
                         "cudnn");
      }
    }
  }
}

TEST(VendorEpilogue, AnF32BiasGoesIntoABf16GemmAndKeepsItsRangeBesideF16) {
  const FreshContext context({.verify = true});
  const Array x = noise(bf16, {16, 24});
  const Array bias = freeze(noise(f32, {16}));
  const Explanation explanation = explain([&] { linear(x, x, bias); });
  EXPECT_THAT(explanation.detail, HasSubstr("+ bias"));
  EXPECT_EQ(explanation.outputs[0].action, Action::direct);
  EXPECT_NO_THROW(linear(x, x, bias));

  const Array large = full({1, 1}, 300).astype(f16).to(kGpu);
  EXPECT_TRUE(holds(linear(large, large, full({1}, -89000).to(kGpu)), {1000}));
}

TEST(VendorEpilogue, TheGemmAddsABiasAndAResidualAndAppliesGelusTanhForm) {
  const Array x = noise(bf16, {16, 24});
  const Array w = noise(bf16, {8, 24});
  const Array bias = noise(bf16, {8});
  const Array residual = noise(bf16, {16, 8});
  const auto call = [&] { linear(x, w, bias, {}, Epilogue().add(residual).gelu_tanh()); };
  EXPECT_THAT(expect_no_detour(call, "cublaslt").detail,
              HasSubstr("+ bias + C + gelu_tanh, on tensor cores"));
}

TEST(VendorEpilogue, AHalfConvolutionGoesChannelsLastUnlessThatIsForbidden) {
  const Array x = noise(f16, {1, 8, 5, 5});
  const Array w = noise(f16, {8, 8, 3, 3});
  EXPECT_TRUE(conv(x, w).descriptor().is_channels_last());
  const FreshContext context({.strict = true});
  EXPECT_TRUE(conv(x, w).descriptor().is_row_major());
}

TEST(Questions, WhetherTheVendorsReluKeepsNaN) {
  for (const DType dtype : {f32, f16, bf16}) {
    const Array image = full({1, 16, 4, 4}, kNaN).astype(dtype).to_layout("nhwc").to(kGpu);
    const Array filters = noise(dtype, {16, 16, 1, 1}, "nhwc");
    const Array x = full({16, 16}, kNaN).astype(dtype).to(kGpu);
    const Array bias = noise(dtype, {16});
    const std::function<Array()> calls[] = {
        [&] { return conv(image, filters, bias, {}, {}, Epilogue().relu()); },
        [&] { return linear(x, x, bias, {}, Epilogue().relu()); }};
    for (const auto& call : calls) {
      EXPECT_TRUE(holds(call(), Floats(256, kNaN)));
      const Explanation explanation = explain([&] { call(); });
      const bool is_fused = explanation.kernel.find("/rectified:") != std::string::npos ||
                            explanation.kernel.find("/activated:") != std::string::npos;
      std::cout << explanation.kernel << " in " << to_string(dtype) << ": the vendor's ReLU "
                << (is_fused ? "keeps NaN and is used" : "is not used") << '\n';
    }
  }
}

}  // namespace
}  // namespace opweave::testing
