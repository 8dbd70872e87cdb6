// Searches for the cheapest mapping of a matmul to GEMMs. Each operand is either used as it is, or
// copied to a layout in which its batch axes fold into one matrix. There are at most five operands,
// so every combination is tried, with every fusion.

#include "backends/cuda/cublaslt/mapping.hpp"

#include <algorithm>
#include <limits>

#include "core/layout/views.hpp"

namespace opweave::cublaslt {
namespace {

// Costs are in elements moved, and only rank choices. A launch takes about as long as moving
// kLaunchCost. A copy is charged more, because it is also an error under the strict policy.
constexpr double kLaunchCost = 1 << 20;
constexpr double kCopyCost = 8 * kLaunchCost;

struct Operand {
  bool is_output;
  int index;
  int role;

  Descriptor& in(Plan& plan) const {
    return is_output ? plan.outputs[index].descriptor : plan.inputs[index];
  }
};

/// The operands whose layout may be changed. A result without a destination stays row-major.
std::vector<Operand> operands_of(const Problem& problem) {
  const int first = first_factor(problem);
  std::vector<Operand> operands = {{false, first, 0}, {false, first + 1, 1}};
  if (first > 0) operands.push_back({false, 0, 2});
  for (const GemmTask& task : gemm_tasks(problem)) {
    if (problem.destination(task.output)) operands.push_back({true, task.output, task.roles[2]});
  }
  return operands;
}

/// The layout that an operand is copied to: dense, with its axes in the order batch, M, K, N. A
/// batch axis along which one factor is broadcast counts as part of M or N.
Descriptor folded(const Descriptor& d, const GemmLoops& product, int role) {
  Dims groups = Dims::filled(d.rank(), 0);
  for (const auto& [size, moves] : product.loops) {
    if (moves[role].axis < 0) continue;
    groups[moves[role].axis] = moves[1].axis < 0   ? 1
                               : moves[2].axis < 0 ? 2
                               : moves[0].axis < 0 ? 3
                                                   : 0;
  }
  Dims order = Dims::iota(d.rank());
  std::ranges::stable_sort(order, {},
                           [&](std::int64_t axis) { return groups[static_cast<int>(axis)]; });
  return Descriptor::dense(d.dtype(), d.shape(), order);
}

/// The candidate fusions, from the one that fuses most down to none.
std::vector<Fusion> fusions_of(const Problem& problem) {
  std::array<int, 2> added = {kNoInput, kNoInput};
  const std::vector<ChainLink> links = leading_links(problem);
  for (std::size_t i = 0; i < std::min(added.size(), links.size()); ++i) {
    if (!links[i].is("add") || !links[i].is_only_reader ||
        !problem.input(links[i].input).is_strided())
      break;
    added[i] = links[i].input;
  }
  const auto [first, second] = added;
  std::vector<Fusion> fusions;
  if (has_bias(problem)) {
    if (first != kNoInput) fusions.push_back({.bias = 2, .addend = first, .steps = 1});
    fusions.insert(fusions.end(), {{.bias = 2}, {.bias_pass = true}});
    return fusions;
  }
  if (second != kNoInput) fusions.push_back({.bias = first, .addend = second, .steps = 2});
  if (first != kNoInput)
    fusions.insert(fusions.end(), {{.bias = first, .steps = 1}, {.addend = first, .steps = 1}});
  fusions.emplace_back();
  return fusions;
}

/// Those fusions, and before them each that can end with this activation.
std::vector<Fusion> fusions_of(const Problem& problem, Activation activation) {
  const std::vector<ChainLink> links = leading_links(problem);
  const std::vector<Fusion> plain = fusions_of(problem);
  std::vector<Fusion> fusions;
  for (Fusion fusion : plain) {
    if (activation == Activation::none || fusion.bias_pass || fusion.steps == links.size() ||
        !links[fusion.steps].is(activation == Activation::relu ? "relu" : "gelu_tanh"))
      continue;
    fusion.activation = activation;
    ++fusion.steps;
    fusions.push_back(fusion);
  }
  fusions.insert(fusions.end(), plain.begin(), plain.end());
  return fusions;
}

/// An operand's alignment at run time. One that cannot be used in place is copied to scratch
/// memory, which is fully aligned.
int alignment_of(const Descriptor& used, const Descriptor& given, int alignment) {
  const bool in_place = given && used.matches(given) && alignment >= size_of(used.dtype());
  return in_place ? alignment : kMaxAlignment;
}

std::optional<Gemm> gemm_for(const Problem& problem, const GemmLoops& loops, const Mapping& mapping,
                             const GemmTask& task) {
  const Plan& plan = mapping.plan;
  const Plan::Result& output = plan.outputs[task.output];
  const int role = task.roles[2];
  Descriptor d = output.descriptor;
  const std::array<int, Gemm::slots> inputs = {task.inputs[0], task.inputs[1], kNoInput,
                                               mapping.fusion.addend, mapping.fusion.bias};
  std::array<cuda::Walked, Gemm::slots> arrays = {
      {{task.roles[0], plan.inputs[inputs[Gemm::a]].strides()},
       {task.roles[1], plan.inputs[inputs[Gemm::b]].strides()},
       {role, d.strides()}}};
  for (const Gemm::Slot slot : {Gemm::c, Gemm::bias}) {
    if (inputs[slot] == kNoInput) continue;
    const Descriptor& added = plan.inputs[inputs[slot]];
    const auto view = views::broadcast(added, d.shape());
    if (!view || added.dtype() != d.dtype()) return std::nullopt;
    arrays[slot] = {role, view->descriptor.strides()};
  }
  const bool in_parts = cuda::group_loops(loops.loops, arrays).terms.size() > 1;
  if (in_parts) {
    d = {DType::f32, d.shape()};
    arrays[Gemm::d].strides = d.strides();
  }

  std::optional<Gemm> gemm =
      gemm_of(cuda::group_loops(loops.loops, arrays), inputs[Gemm::c] != kNoInput,
              inputs[Gemm::bias] != kNoInput, d.size());
  if (!gemm) return gemm;
  for (const Gemm::Slot slot : {Gemm::a, Gemm::b, Gemm::c, Gemm::bias}) {
    if (inputs[slot] == kNoInput) continue;
    const Problem::Input& given = problem.inputs[inputs[slot]];
    const Descriptor& used = plan.inputs[inputs[slot]];
    set_memory(*gemm, slot, used.dtype(), alignment_of(used, given.descriptor, given.alignment));
  }
  // cuBLASLt's heuristic can overlook a misaligned bias, and pick a kernel that faults on it.
  if (gemm->has(Gemm::bias) && gemm->matrices[Gemm::bias].alignment < kMaxAlignment)
    return std::nullopt;
  const Problem::Result& given = problem.outputs[task.output];
  set_memory(*gemm, Gemm::d, d.dtype(), alignment_of(d, given.destination, given.alignment));
  if (output.accumulates && !in_parts) {
    gemm->matrices[Gemm::c] = gemm->matrices[Gemm::d];
    for (kernels::Loop& loop : gemm->repeats) loop.strides[Gemm::c] = loop.strides[Gemm::d];
  }
  gemm->precision = plan.precision;
  gemm->activation = mapping.fusion.activation;
  // The kernels for unaligned matrices add only one of the two before they round.
  if (is_half(d.dtype()) && gemm->has(Gemm::bias) && gemm->has(Gemm::c) &&
      !gemm->suits_tensor_cores())
    return std::nullopt;
  return gemm;
}

/// Completes a mapping that has its layouts and its fusion, and says whether cuBLASLt can do it.
bool complete(const Problem& problem, const GemmLoops& loops, Mapping& mapping) {
  Plan& plan = mapping.plan;
  const Fusion& fusion = mapping.fusion;
  for (GemmTask task : gemm_tasks(problem)) {
    // A linear layer does not round before its bias, and the GEMM's bias has the dtype of D. An f32
    // bias is narrowed to bf16, as under PyTorch's autocast, but not to f16, which may not hold it.
    const bool has_f32_bias = has_bias(problem) && problem.input(2).dtype() == DType::f32;
    const bool needs_f32 =
        fusion.bias_pass || (has_f32_bias && problem.result().dtype == DType::f16);
    cuda::settle_output(problem, plan, task.output, fusion.steps, needs_f32);
    Plan::Result& output = plan.outputs[task.output];
    if (has_bias(problem) && !fusion.bias_pass) {
      plan.inputs[2] = {output.descriptor.dtype(), plan.inputs[2].shape()};
      plan.rounds_to_half |= has_f32_bias && is_half(output.descriptor.dtype());
    }
    if (output.accumulates && fusion.activation != Activation::none) return false;
    if (fusion.addend != kNoInput) {
      if (output.accumulates) return false;
      output.may_overwrite = {fusion.addend};
    }
    // A row-major A B is the column-major B^T A^T, so try the factors in both orders, swapped
    // first.
    std::optional<Gemm> gemm;
    for (int turn = 0; turn < 2 && !gemm; ++turn) {
      task = task.commuted();
      gemm = gemm_for(problem, loops, mapping, task);
    }
    if (!gemm) return false;
    mapping.multiplications.push_back({task, *std::move(gemm)});
  }
  return true;
}

/// A mapping's cost, apart from the arithmetic and the copies of operands.
double cost_of(const Problem& problem, const Mapping& mapping) {
  double cost = 0;
  for (const auto& [task, gemm] : mapping.multiplications) {
    const Descriptor& output = mapping.plan.outputs[task.output].descriptor;
    const auto size = static_cast<double>(output.size());
    const Fusion& fusion = mapping.fusion;
    // One pass does all that the GEMM leaves, so among equals the first fusion wins.
    const bool has_pass = fusion.bias_pass || !is_finished_after(problem, fusion.steps);
    cost += static_cast<double>(gemm.calls() - 1) * kLaunchCost;
    if (has_pass) cost += kLaunchCost + size;
    if (gemm.parts > 1) cost += kLaunchCost + (static_cast<double>(gemm.parts) * size);
    if (output.dtype() != problem.result(task.output).dtype) cost += kCopyCost + size;
  }
  return cost;
}

}  // namespace

Mapping map_problem(const Problem& problem, Activation activation) {
  Plan given = cuda::gemm_layouts(problem);
  if (gemm_tasks(problem).empty()) decline("no product is wanted");
  const int first = first_factor(problem);
  if (!is_floating(problem.input(first).dtype())) decline("the factors are integers");
  if (problem.input(first).size() == 0 || problem.input(first + 1).size() == 0)
    decline("the sums are empty");
  if (problem.input(first).dtype() == DType::f32) given.precision = problem.policy().precision;

  const GemmLoops loops = matrix_loops(problem);
  const std::vector<Operand> operands = operands_of(problem);
  std::optional<Mapping> best;
  double least = std::numeric_limits<double>::infinity();
  for (unsigned chosen = 0; chosen < 1U << operands.size(); ++chosen) {
    Plan plan = given;
    double copies = 0;
    for (std::size_t i = 0; i < operands.size() && copies < least; ++i) {
      if ((chosen >> i & 1) == 0) continue;
      Descriptor& d = operands[i].in(plan);
      d = folded(d, loops, operands[i].role);
      copies += kCopyCost + static_cast<double>(d.size());
    }
    if (copies >= least) continue;
    for (const Fusion& fusion : fusions_of(problem, activation)) {
      Mapping mapping{plan, fusion, loops.bias_axis};
      if (!complete(problem, loops, mapping)) continue;
      if (const double cost = copies + cost_of(problem, mapping); cost < least) {
        least = cost;
        best = std::move(mapping);
      }
    }
  }
  if (!best) decline("cuBLASLt cannot address the operands");
  return *std::move(best);
}

}  // namespace opweave::cublaslt
