// A variant names an algorithm for each of the plan's GEMMs, joined by "+". Listing the variants
// already asks the heuristic, which cuBLASLt caches, so a serialized plan would save nothing.

#include <algorithm>

#include "backends/common/epilogue_passes.hpp"
#include "backends/cuda/cublaslt/library.hpp"
#include "backends/cuda/cublaslt/mapping.hpp"
#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/maps.hpp"
#include "backends/cuda/sum_to_shape.hpp"
#include "core/views.hpp"

namespace opweave::cublaslt {
namespace {

/// What NVIDIA recommends for Hopper.
constexpr std::int64_t kMostWorkspace = std::int64_t{32} << 20;

/// One GEMM, and the sum of its parts if it has several.
class Stage {
 public:
  Stage(const Problem& problem, Plan& plan, Multiplication multiplication, const Fusion& fusion)
      : product_(multiplication.product), gemm_(std::move(multiplication.gemm)), fusion_(fusion) {
    if (gemm_.parts == 1) return;
    const Plan::Result& output = plan.outputs[product_.output];
    // Without the axes of size 1, there is room for one more.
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
    void* const output = a.outputs[product_.output];
    void* const d = sum_.run ? parts_.in(a) : output;
    cuda::queue_of(a).part<Handle>().run(
        gemm_, algorithm,
        pointers(input(product_.inputs[0]), input(product_.inputs[1]), d, input(fusion_.addend, d),
                 input(fusion_.bias)),
        workspace, cuda::stream_for(a));
    if (sum_.run) sum_.run(d, output, sum_workspace_.in(a), a.queue);
  }

 private:
  cuda::Product product_;
  Gemm gemm_;
  Fusion fusion_;
  SumPass sum_;
  cuda::WorkspacePart parts_;
  cuda::WorkspacePart sum_workspace_;
};

/// All that a plan does, but for the choice of algorithms.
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

  std::vector<Stage> stages;
  MapPass bias;
  EpiloguePasses epilogue;
  cuda::BiasGradient bias_gradient;
};

/// An algorithm for each stage.
using Choice = std::vector<Algorithm>;

std::string name_of(const Choice& choice) {
  std::string name;
  for (const Algorithm& algorithm : choice) name += text(name.empty() ? "" : "+", algorithm.name);
  return name;
}

std::int64_t workspace_of(const Choice& choice) {
  return std::ranges::max_element(choice, {}, &Algorithm::workspace)->workspace;
}

/// The first algorithm of every stage, then the second of each, and so on.
std::vector<Choice> choices_within(const Handle& handle, const Steps& steps,
                                   std::int64_t workspace) {
  std::vector<Choice> choices(1);
  for (const Stage& stage : steps.stages) {
    const std::vector<Algorithm> found = handle.algorithms(stage.gemm(), workspace);
    if (found.empty()) return {};
    choices.resize(std::max(choices.size(), found.size()), Choice(choices.back()));
    for (std::size_t i = 0; i < choices.size(); ++i)
      choices[i].push_back(found[std::min(i, found.size() - 1)]);
  }
  return choices;
}

/// If it can be, one of them needs no workspace, so that lack of memory does not rule cuBLASLt out.
std::vector<Choice> choices_for(const Problem& problem, const Plan& plan, const Steps& steps) {
  const cuda::OnDevice current(problem.device.index);
  const Handle handle;
  std::vector<Choice> choices =
      choices_within(handle, steps, std::min(cuda::workspace_left(problem, plan), kMostWorkspace));
  if (choices.empty()) decline("cuBLASLt has no algorithm for it");
  if (std::ranges::count(choices, 0, workspace_of) == 0) {
    const std::vector<Choice> lean = choices_within(handle, steps, 0);
    if (!lean.empty()) choices.push_back(lean.front());
  }
  return choices;
}

std::vector<std::string> variants_of(const Problem& problem) {
  Mapping mapping = map_problem(problem);
  const Steps steps(problem, mapping);
  std::vector<std::string> names;
  for (const Choice& choice : choices_for(problem, mapping.plan, steps))
    names.push_back(name_of(choice));
  return names;
}

/// "TN 64x32x16 batch 4 + bias + C".
std::string account_of(const Gemm& gemm) {
  const auto& [a, b, d, c, bias] = gemm.matrices;
  std::string account = text(a.transposed ? "T" : "N", b.transposed ? "T " : "N ", d.rows, "x",
                             d.columns, "x", a.transposed ? a.rows : a.columns);
  if (gemm.batch > 1) account += text(" batch ", gemm.batch);
  if (gemm.has(Gemm::bias)) account += " + bias";
  if (gemm.has(Gemm::c)) account += " + C";
  if (gemm.calls() > 1) account += text(" in ", gemm.calls(), " calls");
  if (gemm.parts > 1) account += " then summed";
  return account;
}

Plan plan_variant(const Problem& problem, const std::string& variant) {
  Mapping mapping = map_problem(problem);
  const Steps steps(problem, mapping);
  Plan& plan = mapping.plan;
  const std::vector<Choice> choices = choices_for(problem, plan, steps);
  const auto choice = std::ranges::find(choices, variant, name_of);
  if (choice == choices.end()) decline("cuBLASLt does not offer it");
  const cuda::WorkspacePart workspace(plan, workspace_of(*choice));
  for (const Stage& stage : steps.stages)
    plan.detail += text(plan.detail.empty() ? "" : ", ", account_of(stage.gemm()));
  plan.run = [steps, workspace, algorithms = *choice](const Arguments& a) {
    for (std::size_t i = 0; i < algorithms.size(); ++i)
      steps.stages[i].run(a, algorithms[i], workspace.in(a));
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
}

}  // namespace opweave::cublaslt
