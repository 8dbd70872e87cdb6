// The recurrent layers of backends/cuda/rnn, with cuBLASLt for every matmul.

#include "backends/cuda/rnn/recurrent.hpp"

#include <numeric>

#include "backends/cuda/cublaslt/choices.hpp"
#include "ops/rnn/recurrent.hpp"

namespace opweave::cublaslt {
namespace {

/// The alignment of every address that the layers give to a matmul. An operand of a half type is
/// widened into memory that is fully aligned.
int alignment_of(const Problem& problem, const Recurrence& r) {
  constexpr std::int64_t kFloat = sizeof(float);
  std::int64_t alignment = std::gcd(std::gcd(r.units, r.hidden_size) * kFloat, kMaxAlignment);
  const auto fit = [&](const Descriptor& operand, std::int64_t bytes) {
    if (operand && operand.dtype() == DType::f32)
      alignment = std::min(alignment, std::max(bytes, kFloat));
  };
  for (const Problem::Input& input : problem.inputs) fit(input.descriptor, input.alignment);
  for (const Problem::Result& output : problem.outputs) fit(output.destination, output.alignment);
  return static_cast<int>(alignment);
}

Gemm gemm_for(const sweeps::MatmulShape& shape, int alignment, Precision precision) {
  const auto& [left, right, terms, stride, accumulates] = shape;
  if (left.count == 0 || right.count == 0 || terms == 0) decline("it has an empty matmul");
  std::optional<Gemm> gemm = gemm_of({.batch = {},
                                      .rows = {{left.count, {left.stride, 0, 1, 1}}},
                                      .columns = {{right.count, {0, right.stride, stride, stride}}},
                                      .terms = {{terms, {left.term_stride, right.term_stride}}}},
                                     accumulates, false, 0);
  if (!gemm) decline("cuBLASLt cannot address one of its matrices");
  for (const Gemm::Slot slot : {Gemm::a, Gemm::b, Gemm::c, Gemm::d})
    set_memory(*gemm, slot, DType::f32, alignment);
  gemm->precision = precision;
  return *std::move(gemm);
}

/// What a plan's matmuls share. The algorithms are chosen once all the GEMMs are known.
struct Matmuls {
  std::vector<Gemm> gemms;
  Choice choice;
};

/// The plan, without its choice of algorithms.
Plan plan_layers(const Problem& problem, const std::shared_ptr<Matmuls>& matmuls) {
  const Recurrence r = recurrence_of(problem);
  // TF32 holds every value of a half type exactly, and rounds the states no more than f16 would.
  const bool is_narrow = is_half(problem.input(r.inputs[Recurrence::x]).dtype());
  const Precision precision = is_narrow ? Precision::tf32 : problem.policy().precision;
  const int alignment = alignment_of(problem, r);
  Plan plan = cuda::rnn::plan_recurrent(problem, [&](Plan&, const sweeps::MatmulShape& shape) {
    matmuls->gemms.push_back(gemm_for(shape, alignment, precision));
    return [matmuls, i = matmuls->gemms.size() - 1](const Arguments& a, const float* left,
                                                    const float* right, float* result) {
      cuda::queue_of(a).part<Handle>().run(matmuls->gemms[i], matmuls->choice.algorithms[i],
                                           pointers(left, right, result, result),
                                           matmuls->choice.workspace.in(a), cuda::stream_for(a));
    };
  });
  if (matmuls->gemms.empty()) decline("it has no matmul");
  plan.rounds_to_half = is_narrow;
  if (!is_narrow) plan.precision = precision;
  return plan;
}

std::string best_guess_of(const Problem& problem) {
  const auto matmuls = std::make_shared<Matmuls>();
  const Plan plan = plan_layers(problem, matmuls);
  return best_guess_for(problem, plan, matmuls->gemms);
}

std::vector<std::string> variants_of(const Problem& problem) {
  const auto matmuls = std::make_shared<Matmuls>();
  const Plan plan = plan_layers(problem, matmuls);
  return variants_for(problem, plan, matmuls->gemms);
}

Plan plan_variant(const Problem& problem, const std::string& variant) {
  const auto matmuls = std::make_shared<Matmuls>();
  Plan plan = plan_layers(problem, matmuls);
  matmuls->choice = choose(problem, plan, matmuls->gemms, variant);
  return plan;
}

}  // namespace

Kernel recurrent_kernel(const std::string& op) {
  return {.name = "cublaslt." + op,
          .op = op,
          .plan = plan_variant,
          .variants = variants_of,
          .device = DeviceType::cuda,
          .best_guess = best_guess_of};
}

}  // namespace opweave::cublaslt
