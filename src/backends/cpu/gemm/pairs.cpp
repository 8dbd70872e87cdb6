#include "backends/cpu/gemm/pairs.hpp"

#include <algorithm>

#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/gemm/pairs.hpp"
#include "kernels/cpu/simd/isa.hpp"

namespace opweave::cpu {
namespace {

/// The guard judges a row by a share of its elements, which says too little of a shorter one.
constexpr std::int64_t kLeastDepth = 64;
/// With fewer columns or channels, scaling the rows and the sums costs about what the pairs save.
constexpr std::int64_t kLeastColumns = 160;
constexpr std::int64_t kLeastChannels = 96;
/// For what the guard admits, the terms that cancel are about as large as the true ones.
constexpr double kErrorGrowth = 4;

kernels::PairedWeights sizes_of(const Descriptor& panels) {
  const std::int64_t columns = panels.shape()[panels.block().axis];
  return {panels.size() / columns, columns};
}

class PairedForm final : public WeightsForm {
 public:
  explicit PairedForm(const Descriptor& panels) : panels_(panels), weights_(sizes_of(panels)) {}

  void plan_packing(const Problem& problem, Plan& plan) const override {
    plan.workspace = weights_.workspace();
    plan.run = [copy = make_copy(problem.input(0), {panels_}, problem.threads()),
                weights = weights_, threads = problem.threads()](const Arguments& a) {
      copy.run(pointers(a.outputs[0], a.inputs[0]));
      if (!weights.scale(a.output<float>(), a.workspace, threads))
        copy.run(pointers(a.outputs[0], a.inputs[0]));
    };
  }

  void plan_unpacking(const Problem& problem, Plan& plan) const override {
    plan.workspace = panels_.extent().size();
    plan.run = [copy = make_copy(panels_, {plan.outputs[0].descriptor}, problem.threads()),
                weights = weights_, threads = problem.threads()](const Arguments& a) {
      weights.unscale(a.input<float>(0), static_cast<float*>(a.workspace), threads);
      copy.run(pointers(a.outputs[0], a.workspace));
    };
  }

 private:
  Descriptor panels_;
  kernels::PairedWeights weights_;
};

bool is_conv(const Problem& problem) { return problem.op->name == "conv"; }
int column_axis_of_weights(const Problem& problem) { return problem.op->name == "matmul" ? 1 : 0; }

/// Why the variant cannot take the problem, or null.
const char* obstacle(const Problem& problem) {
  const Descriptor& weights = problem.input(1);
  if (problem.input(0).dtype() != DType::f32 || weights.dtype() != DType::f32 ||
      problem.result().dtype != DType::f32)
    return "it is not in f32";
  if (!problem.policy().winograd) return "the policy excludes it";
  if (!is_conv(problem) && weights.rank() != 2) return "the right factor is not one matrix";
  if (weights.size() == 0 || problem.input(0).size() == 0) return "an operand is empty";
  const int axis = column_axis_of_weights(problem);
  const std::int64_t length = weights.shape()[1 - axis];
  if (is_conv(problem) && length != problem.input(0).shape()[1]) return "it has groups";
  if (length % 4 != 0 || weights.size() / weights.shape()[axis] < kLeastDepth)
    return "its sums are short, or do not come in fours";
  return nullptr;
}

}  // namespace

// The choice does not depend on the number of rows, so that one packed form serves every shape.
void offer_pairs(const Problem& problem, const std::string& plain,
                 std::vector<std::string>& variants) {
  if (obstacle(problem) != nullptr) return;
  const Shape& weights = problem.input(1).shape();
  const int axis = column_axis_of_weights(problem);
  const bool is_faster = kernels::has_spare_adders() && problem.inputs[1].frozen &&
                         weights[axis] >= kLeastColumns && weights[1 - axis] >= kLeastChannels;
  variants.insert(is_faster ? std::ranges::find(variants, plain) : variants.end(), kPairs);
}

Plan plan_pairs(const Problem& problem) {
  if (const char* const reason = obstacle(problem)) decline(reason);
  Plan plan(problem);
  const Descriptor panels = in_panels(problem.input(1).shape(), packing_order(problem));
  const kernels::PairedWeights weights = sizes_of(panels);
  plan.inputs[1] =
      describe_form({DType::f32, panels.shape()}, text("pairs", column_axis_of_weights(problem)),
                    checked_mul(weights.size(), size_of(DType::f32)),
                    std::make_unique<PairedForm>(panels), Packing::reversible);
  Descriptor& x = plan.inputs[0];
  const int channels = is_conv(problem) ? 1 : x.rank() - 1;
  if (is_conv(problem)) {
    x = with_adjacent_channels(x);
  } else if (!row_stride_of(x, channels)) {
    x = {DType::f32, x.shape()};
  }
  const kernels::PairedGemm gemm(
      is_conv(problem) ? sliding_over(x, plain_convolution(problem).window) : rows_of(x),
      checked_depth(x.shape()[channels]), weights.columns, problem.threads());
  plan.workspace = gemm.workspace();
  plan.footprint = gemm.footprint();
  plan.error_growth = kErrorGrowth;
  plan.run = [gemm, result = GemmEpilogue(problem, plan, channels)](const Arguments& a) {
    gemm.run(a.input<float>(0), a.input<float>(1), result.bind(a), a.workspace);
  };
  return plan;
}

}  // namespace opweave::cpu
