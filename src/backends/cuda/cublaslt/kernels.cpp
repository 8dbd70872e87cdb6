#include "backends/common/elementwise/mapper.hpp"
#include "backends/cuda/cublaslt/choices.hpp"
#include "backends/cuda/cublaslt/int8_gemm.hpp"
#include "backends/cuda/cublaslt/mapping.hpp"
#include "backends/cuda/elementwise/maps.hpp"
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
  cuda::GemmTask task_;
  Gemm gemm_;
  Fusion fusion_;
  SumPass sum_;
  cuda::WorkspacePart parts_;
  cuda::WorkspacePart sum_workspace_;
};

/// Everything that a plan runs, except for the choice of algorithms.
struct Steps {
  Steps(const Problem& problem, Mapping& mapping)
      : epilogue(cuda::mapper(), problem, mapping.plan, mapping.fusion.steps),
        bias_gradient(problem, mapping.plan, mapping.bias_axis) {
    for (const Multiplication& multiplication : mapping.multiplications)
      stages.emplace_back(problem, mapping.plan, multiplication, mapping.fusion);
    if (!mapping.fusion.bias_pass) return;
    const Descriptor& output = mapping.plan.outputs[0].descriptor;
    const std::vector<MapOperand> operands = {{output}, {output}, {mapping.plan.inputs[2]}};
    bias = cuda::mapper().map(problem, "add", output.shape(), operands);
  }

  std::vector<Gemm> gemms() const {
    std::vector<Gemm> all;
    all.reserve(stages.size());
    for (const Stage& stage : stages) all.push_back(stage.gemm());
    return all;
  }

  std::vector<Stage> stages;
  MapPass bias;
  EpiloguePass epilogue;
  cuda::BiasGradient bias_gradient;
};

std::vector<std::string> variants_of(const Problem& problem) {
  Mapping mapping = map_problem(problem);
  const Steps steps(problem, mapping);
  return variants_for(problem, mapping.plan, steps.gemms());
}

Plan plan_variant(const Problem& problem, const std::string& variant) {
  Mapping mapping = map_problem(problem);
  const Steps steps(problem, mapping);
  Plan& plan = mapping.plan;
  plan.run = [steps, choice = choose(problem, plan, steps.gemms(), variant)](const Arguments& a) {
    for (std::size_t i = 0; i < steps.stages.size(); ++i)
      steps.stages[i].run(a, choice.algorithms[i], choice.workspace.in(a));
    if (steps.bias) steps.bias(pointers(a.outputs[0], a.outputs[0], a.inputs[2]), {}, a.queue);
    steps.epilogue.run(a);
    steps.bias_gradient.run(a);
  };
  return std::move(plan);
}

}  // namespace

void add_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"matmul", "matmul_backward", "linear", "linear_backward"})
    kernels.push_back({"cublaslt." + op, op, plan_variant, variants_of, DeviceType::cuda});
  add_integer_kernels(kernels);
}

}  // namespace opweave::cublaslt
