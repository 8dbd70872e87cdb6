#include "backends/cpu/int8/winograd.hpp"

#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/int8/microkernel.hpp"

namespace opweave::cpu {
namespace {

using kernels::IntegerWinogradWeights;

/// With fewer tiles, loading the transformed weights, which are 32/9 as large, takes longer than
/// Winograd saves.
constexpr std::int64_t kLeastTiles = 32;

struct Form : WeightsForm {
  void plan_packing(const Problem& problem, Plan& plan) const override {
    const Descriptor& given = problem.input(0);
    const Descriptor from = given.is_strided() ? given : Descriptor(given.dtype(), given.shape());
    std::optional<kernels::Map> copy;
    if (!given.is_strided()) {
      copy = make_copy(given, {from}, problem.threads());
      plan.workspace = from.extent().size();
    }
    const Dims& s = from.strides();
    const IntegerWinogradWeights weights{
        from.shape()[0], from.shape()[1], {s[0], s[1], s[2], s[3]}};
    plan.run = [=, is_signed = from.dtype() == DType::s8,
                threads = problem.threads()](const Arguments& a) {
      if (copy) copy->run(pointers(a.workspace, a.inputs[0]));
      weights.transform(static_cast<const std::uint8_t*>(copy ? a.workspace : a.inputs[0]),
                        is_signed, a.output<std::int16_t>(), threads);
    };
  }
};

}  // namespace

kernels::IntegerWinograd integer_winograd(const Problem& problem, Plan& plan) {
  const Convolution c = plain_convolution(problem, problem.input(0).dtype());
  const IntegerWinogradWeights weights{c.weights[0], c.weights[1]};
  plan.inputs[1] =
      describe_form({problem.input(1).dtype(), c.weights}, "winograd2_halves",
                    checked_mul(weights.panels(), weights.panel_bytes()), std::make_unique<Form>());
  check_winograd(problem, c, weights.channels, plan.inputs[1].extent().size());
  if (weights.channels > IntegerWinogradWeights::kMostChannels) decline("its sums might overflow");
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  return {sliding_over(plan.inputs[0], c.window), weights, problem.threads()};
}

// Where one instruction takes a dot product of four bytes (VNNI), the direct convolution is as
// fast.
bool prefers_integer_winograd(const Problem& problem) {
  const Shape& result = problem.result().shape;
  return kernels::prefers_avx2_microkernel() && problem.inputs[1].frozen && result.size() == 4 &&
         result[0] * (result[2] / 2) * (result[3] / 2) >= kLeastTiles;
}

}  // namespace opweave::cpu
