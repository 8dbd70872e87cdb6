// Our own products, on paths that the conformance cases are too few or too small to reach.

#include "like_cpu.hpp"

namespace opweave::testing {
namespace {

Policy own_kernels(std::optional<std::int64_t> workspace_limit = {}) {
  return {.deny = {"cudnn", "cublaslt"}, .workspace_limit = workspace_limit};
}

TEST(Contraction, GathersEveryPhaseOfATransposedConvolution) {
  const FreshContext context(own_kernels());
  for (const std::int64_t stride : {1, 2, 3, 4, 6}) {
    for (const std::int64_t dilation : {1, 2, 3, 4}) {
      for (const std::int64_t taps : {1, 2, 5}) {
        const ConvTransposeOptions options{.stride = stride,
                                           .padding = taps - 1,
                                           .dilation = dilation,
                                           .padding_end = Dims{1},
                                           .output_padding = std::max(stride, dilation) - 1};
        const auto layer = [&](const Array& x, const Array& weights, const Array& bias) {
          return conv_transpose(x, weights, bias, options);
        };
        EXPECT_TRUE(
            is_like_cpu(0, layer, scrambled({2, 3, 4}), scrambled({3, 4, taps}), scrambled({4})))
            << stride << ' ' << dilation << ' ' << taps;
      }
    }
  }
}

TEST(Contraction, SplitsLongSumsOnlyAsFarAsTheWorkspaceLimitAllows) {
  const auto product = [](const Array& a, const Array& b) { return matmul(a, b); };
  for (const std::int64_t limit : {0, 6000, 1 << 20}) {
    const FreshContext context(own_kernels(limit));
    for (const std::int64_t columns : {2, 5}) {
      EXPECT_TRUE(is_like_cpu(0, product, scrambled({2, 66, 1100}), scrambled({2, 1100, columns})));
    }
  }
}

}  // namespace
}  // namespace opweave::testing
