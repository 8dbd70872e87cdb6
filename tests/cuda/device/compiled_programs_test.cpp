// What compiled programs owe to NVRTC's options and to
// kernels/cuda/elementwise/nvrtc/intrinsics.cuh. The emulation has stand-ins for both, so only a
// GPU tests the real ones.

#include "cuda/device/like_cpu.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

TEST(CompiledPrograms, StepsDoNotFuseIntoOneRounding) {
  const Array x = full({8}, 1 + 0x1p-12F).to(kGpu);
  Elementwise program;
  const auto value = program.operand(x);
  program.apply("sub", {program.apply("mul", {value, value}), 1 + 0x1p-11});
  EXPECT_TRUE(holds(elementwise(program)[0], Floats(8, 0)));
}

TEST(CompiledPrograms, IntegersWrapAroundBetweenSteps) {
  const auto overflows = [](const Array& x) {
    Elementwise program;
    const auto value = program.operand(x);
    program.apply("less", {program.apply("add", {value, value}), value});
    return elementwise(program)[0];
  };
  const Array x = Array::from_values<std::int64_t>({4}, {1, -1, std::int64_t{1} << 62, 0});
  EXPECT_TRUE(holds(overflows(x.to(kGpu)), {0, 1, 1, 0}));
}

TEST(CompiledPrograms, HalfTypesRoundToEvenAndKeepTheirExtremes) {
  const Array x = Array::from_values({8}, {1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F, 1 + 0x3p-8F,
                                           65520, 0x1p-24F, kNaN, -kInfinity});
  for (const DType half : {DType::f16, DType::bf16}) {
    const auto round_trip = [&](const Array& given) {
      Elementwise program;
      const auto narrow = program.apply("cast", {program.operand(given)}, CastOptions{half});
      program.apply("neg", {program.apply("cast", {narrow}, CastOptions{DType::f32})});
      return elementwise(program)[0];
    };
    EXPECT_TRUE(is_like_cpu(0, round_trip, x)) << to_string(half);
  }
}

}  // namespace
}  // namespace opweave::testing
