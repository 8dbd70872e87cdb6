#include "backends/common/elementwise/mapper.hpp"
#include "backends/cuda/cublaslt/choices.hpp"
#include "backends/cuda/cublaslt/int8_gemm.hpp"
#include "backends/cuda/cublaslt/mapping.hpp"
#include "backends/cuda/gemm/vendor_relu.hpp"
#include "backends/cuda/reduce/sum_to_shape.hpp"
#include "core/layout/views.hpp"

namespace opweave::cublaslt {
namespace {

/// One GEMM, and the sum of its parts if it has several.
class Stage {
 public:
  Stage(const Problem& problem, Plan& plan, Multiplication multiplication, const Fusion& fusion)
      : task_(multiplication.task), gemm_(std::move(multiplication.gemm)), fusion_(fusion) {
    if (gemm_.parts == 1) return;
    const Plan::Result& output = plan.outputs[task_.output];
    // Dropping the axes of size 1 leaves room within the maximum rank for the axis of the parts.
    Shape shape;
    for (const std::int64_t size : output.descriptor.shape()) {
      if (size > 1) shape.push_back(size);
    }
    const Descriptor to = views::reshape(output.descriptor, shape)->descriptor;
    shape.insert(0, gemm_.parts);
    const Descriptor from(DType::f32, shape);
    sum_ = cuda::sum_to_shape(problem, from, {to, output.accumulates});
    parts_ = {plan, from.extent().size()};
    sum_workspace_ = {plan, sum_.workspace};
  }

  const Gemm& gemm() const { return gemm_; }

  void run(const Arguments& a, const Algorithm& algorithm, void* workspace) const {
    const auto input = [&](int i, const void* otherwise = nullptr) {
      return i == kNoInput ? otherwise : a.inputs[i];
    };
    void* const output = a.outputs[task_.output];
    void* const d = sum_.run ? parts_.in(a) : output;
    cuda::queue_of(a).part<Handle>().run(gemm_, algorithm,
                                         pointers(input(task_.inputs[0]), input(task_.inputs[1]), d,
                                                  input(fusion_.addend, d), input(fusion_.bias)),
                                         workspace, cuda::stream_for(a));
    if (sum_.run) sum_.run(d, output, sum_workspace_.in(a), a.queue);
  }

 private:
  GemmTask task_;
  Gemm gemm_;
  Fusion fusion_;
  SumPass sum_;
  WorkspacePart parts_;
  WorkspacePart sum_workspace_;
};

/// Everything that a plan runs, except for the choice of algorithms.
struct Steps {
  Steps(const Problem& problem, Mapping& mapping)
      : finish(problem, mapping.plan,
               mapping.fusion.bias_pass ? mapping.plan.inputs[2] : Descriptor(),
               mapping.fusion.steps),
        bias_gradient(problem, mapping.plan, mapping.bias_axis) {
    for (const Multiplication& multiplication : mapping.multiplications)
      stages.emplace_back(problem, mapping.plan, multiplication, mapping.fusion);
  }

  std::vector<Gemm> gemms() const {
    std::vector<Gemm> all;
    all.reserve(stages.size());
    for (const Stage& stage : stages) all.push_back(stage.gemm());
    return all;
  }

  std::vector<Stage> stages;
  cuda::FinishingPass finish;
  cuda::BiasGradient bias_gradient;
};

/// The start of a variant's name if its GEMM ends with an activation.
constexpr std::string_view kActivated = "activated:";

/// The activation in the problem's epilogue that cuBLASLt may do.
Activation activation_of(const Problem& problem) {
  const std::vector<ChainLink> links = leading_links(problem);
  const auto step = std::ranges::find_if(links, [](const auto& link) { return !link.is("add"); });
  if (step == links.end()) return Activation::none;
  if (cuda::VendorRelu::is_offered(problem, step - links.begin())) return Activation::relu;
  // cuBLASLt's tanh is an approximation that is only as precise as a half type.
  return step->is("gelu_tanh") && is_half(problem.result().dtype) ? Activation::gelu_tanh
                                                                  : Activation::none;
}

/// The variants with an activation, if there are any, and then those without.
std::vector<std::string> list_variants(const Problem& problem, bool only_best) {
  std::vector<std::string> names;
  const auto add = [&](Mapping mapping, std::string_view prefix) {
    const std::vector<Gemm> gemms = Steps(problem, mapping).gemms();
    std::string best = text(prefix, best_guess_for(problem, mapping.plan, gemms));
    if (mapping.fusion.activation == Activation::relu &&
        cuda::VendorRelu::has_lost_nan(problem, best))
      return;
    if (only_best) return names.push_back(std::move(best));
    for (const std::string& name : variants_for(problem, mapping.plan, gemms))
      names.push_back(text(prefix, name));
  };
  if (const Activation activation = activation_of(problem); activation != Activation::none) {
    try {
      Mapping mapping = map_problem(problem, activation);
      if (mapping.fusion.activation == activation) add(std::move(mapping), kActivated);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
    }
  }
  if (names.empty() || !only_best) add(map_problem(problem), "");
  return names;
}

Plan plan_variant(const Problem& problem, const std::string& variant) {
  const bool activates = variant.starts_with(kActivated);
  Mapping mapping = map_problem(problem, activates ? activation_of(problem) : Activation::none);
  const Activation activation = mapping.fusion.activation;
  if (activates && activation == Activation::none) decline("its activation is not offered");
  const Steps steps(problem, mapping);
  Plan& plan = mapping.plan;
  const Choice choice =
      choose(problem, plan, steps.gemms(), variant.substr(activates ? kActivated.size() : 0));
  plan.rounds_to_half |= activation == Activation::gelu_tanh;
  plan.run = [steps, choice](const Arguments& a) {
    for (std::size_t i = 0; i < steps.stages.size(); ++i)
      steps.stages[i].run(a, choice.algorithms[i], choice.workspace.in(a));
    steps.finish.run(a);
    steps.bias_gradient.run(a);
  };
  if (activation == Activation::relu) cuda::VendorRelu::require_nan(problem, plan, variant);
  return std::move(plan);
}

}  // namespace

void add_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"matmul", "matmul_backward", "linear", "linear_backward"}) {
    kernels.push_back(
        {.name = "cublaslt." + op,
         .op = op,
         .plan = plan_variant,
         .variants = [](const Problem& problem) { return list_variants(problem, false); },
         .device = DeviceType::cuda,
         .best_guess = [](const Problem& problem) { return list_variants(problem, true).front(); },
         .widens = true});
  }
  add_integer_kernels(kernels);
}

}  // namespace opweave::cublaslt
