#include "backends/cuda/cublaslt/choices.hpp"

#include <algorithm>

#include "backends/cuda/device/devices.hpp"

namespace opweave::cublaslt {
namespace {

/// The workspace size that NVIDIA recommends for Hopper.
constexpr std::int64_t kMostWorkspace = std::int64_t{32} << 20;

/// One algorithm for each GEMM.
using Algorithms = std::vector<Algorithm>;

std::string name_of(const Algorithms& choice) {
  std::string name;
  for (const Algorithm& algorithm : choice) name += text(name.empty() ? "" : "+", algorithm.name);
  return name;
}

std::int64_t workspace_of(const Algorithms& choice) {
  return std::ranges::max_element(choice, {}, &Algorithm::workspace)->workspace;
}

/// The choices that fit in `workspace` bytes: the first algorithm of every GEMM, then the second of
/// each, and so on.
std::vector<Algorithms> choices_within(const Handle& handle, std::span<const Gemm> gemms,
                                       std::int64_t workspace) {
  std::vector<Algorithms> choices(1);
  for (const Gemm& gemm : gemms) {
    const std::vector<Algorithm> found = handle.algorithms(gemm, workspace);
    if (found.empty()) return {};
    choices.resize(std::max(choices.size(), found.size()), Algorithms(choices.back()));
    for (std::size_t i = 0; i < choices.size(); ++i)
      choices[i].push_back(found[std::min(i, found.size() - 1)]);
  }
  return choices;
}

/// The heuristic's choices for a plan.
std::vector<Algorithms> best_choices(const Problem& problem, const Plan& plan,
                                     std::span<const Gemm> gemms) {
  const cuda::OnDevice current(problem.device.index);
  std::vector<Algorithms> choices = choices_within(
      Handle(), gemms, std::min(cuda::workspace_left(problem, plan), kMostWorkspace));
  if (choices.empty()) decline("cuBLASLt has no algorithm for it");
  return choices;
}

/// Those choices and, if possible, one that needs no workspace, so that lack of memory does not
/// rule cuBLASLt out.
std::vector<Algorithms> all_choices(const Problem& problem, const Plan& plan,
                                    std::span<const Gemm> gemms) {
  std::vector<Algorithms> choices = best_choices(problem, plan, gemms);
  if (std::ranges::count(choices, 0, workspace_of) > 0) return choices;
  const cuda::OnDevice current(problem.device.index);
  const std::vector<Algorithms> lean = choices_within(Handle(), gemms, 0);
  if (!lean.empty()) choices.push_back(lean.front());
  return choices;
}

/// Describes a GEMM for a plan's detail, as in "TN 64x32x16 batch 4 + bias + C".
std::string account_of(const Gemm& gemm) {
  const auto& [a, b, d, c, bias] = gemm.matrices;
  std::string account = text(a.transposed ? "T" : "N", b.transposed ? "T " : "N ", d.rows, "x",
                             d.columns, "x", a.transposed ? a.rows : a.columns);
  if (gemm.batch > 1) account += text(" batch ", gemm.batch);
  if (gemm.has(Gemm::bias)) account += " + bias";
  if (gemm.has(Gemm::c)) account += " + C";
  if (gemm.activation != Activation::none)
    account += gemm.activation == Activation::relu ? " + relu" : " + gelu_tanh";
  if (gemm.calls() > 1) account += text(" in ", gemm.calls(), " calls");
  if (gemm.parts > 1) account += " then summed";
  return account;
}

}  // namespace

std::vector<std::string> variants_for(const Problem& problem, const Plan& plan,
                                      std::span<const Gemm> gemms) {
  std::vector<std::string> names;
  for (const Algorithms& choice : all_choices(problem, plan, gemms))
    names.push_back(name_of(choice));
  return names;
}

std::string best_guess_for(const Problem& problem, const Plan& plan, std::span<const Gemm> gemms) {
  return name_of(best_choices(problem, plan, gemms).front());
}

Choice choose(const Problem& problem, Plan& plan, std::span<const Gemm> gemms,
              const std::string& variant) {
  std::vector<Algorithms> choices = best_choices(problem, plan, gemms);
  if (std::ranges::count(choices, variant, name_of) == 0)
    choices = all_choices(problem, plan, gemms);
  const auto choice = std::ranges::find(choices, variant, name_of);
  if (choice == choices.end()) decline("cuBLASLt does not offer it");
  for (const Gemm& gemm : gemms)
    plan.detail += text(plan.detail.empty() ? "" : ", ", account_of(gemm));
  if (std::ranges::all_of(gemms, &Gemm::suits_tensor_cores)) plan.detail += ", on tensor cores";
  return {*choice, {plan, workspace_of(*choice)}};
}

}  // namespace opweave::cublaslt
