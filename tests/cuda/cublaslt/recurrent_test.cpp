// Recurrent layers on cuBLASLt. The conformance matrix checks their results at small sizes.

#include "cuda/emulation/cublaslt.hpp"
#include "cuda/emulation/machine.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using emulation::cublaslt, emulation::machine, emulation::Tile;

constexpr Device kGpu{DeviceType::cuda};

/// One LSTM layer of 16 units, forward and backward. Gives the gradient of the recurrent weights.
Array train(std::int64_t steps, Device device, DType dtype = DType::f32) {
  const auto array = [&](const Shape& shape, unsigned seed) {
    return mul(noise(shape, seed), full({}, 0.25)).astype(dtype).to(device);
  };
  const Array x = array({steps, 3, 8}, 0);
  const RecurrentParameters<Array> parameters{.weights = array({1, 4, 16, 8}, 1),
                                              .recurrent_weights = array({1, 1, 4, 16, 16}, 2),
                                              .bias = array({1, 1, 4, 16}, 3)};
  const auto forward = lstm_saving(x, parameters);
  return lstm_backward({forward.result}, forward.trace, x, parameters).parameters.recurrent_weights;
}

TEST(RecurrentLayers, EachStepIsOneCallOfCublasLtAndOneKernelOfOursInEachPass) {
  const auto work_of = [](std::int64_t steps) {
    const std::int64_t ours = machine().launches;
    const std::int64_t all = machine().enqueued;
    EXPECT_TRUE(is_close(train(steps, kGpu), train(steps, {})));
    return std::pair(machine().launches - ours, machine().enqueued - all);
  };
  work_of(2);
  const auto [few_ours, few] = work_of(2);
  const auto [many_ours, many] = work_of(7);
  EXPECT_EQ(many_ours - few_ours, 5 * 2);
  EXPECT_EQ(many - few, 5 * 4);
}

TEST(RecurrentLayers, HalfTypesGetTensorCores) {
  cublaslt().last_run = {};
  EXPECT_TRUE(is_close(train(4, kGpu, DType::bf16), train(4, {}, DType::bf16), 0.01));
  EXPECT_EQ(cublaslt().last_run, Tile::tensor);
}

TEST(RecurrentLayers, OurOwnMatmulsAreTheWayOut) {
  const FreshContext context({.deny = {"cublaslt"}});
  cublaslt().last_run = {};
  EXPECT_TRUE(is_close(train(4, kGpu), train(4, {})));
  EXPECT_EQ(cublaslt().last_run, Tile::none);
}

}  // namespace
}  // namespace opweave::testing
