#include "backends/cuda/cudnn/recipe.hpp"

#include <algorithm>

#include "backends/cuda/cudnn/built_plans.hpp"
#include "backends/cuda/cudnn/variants.hpp"
#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/gemm/vendor_relu.hpp"

namespace opweave::cudnn {
namespace {

/// The guards that planning needs. cuDNN may load code into the current device while it plans, and
/// another thread may be capturing a stream.
struct Planning {
  explicit Planning(const Problem& problem) : device(problem.device.index) {}

  cuda::OnDevice device;
  cuda::BesideCaptures beside;
};

/// Makes a Plan from a recipe and cuDNN's plans for its graphs.
Plan assemble(Recipe recipe, const std::shared_ptr<const BuiltPlans>& built) {
  Plan plan = std::move(recipe.plan);
  plan.serialized = {built, &built->serialized};
  plan.footprint += built->footprint();
  plan.deterministic = plan.deterministic && !built->nondeterministic;
  if (recipe.has_f32_data && built->tensor_cores) plan.precision = Precision::tf32;
  plan.detail += built->tensor_cores ? ", on tensor cores" : "";
  const WorkspacePart part(plan, built->workspace);
  plan.run = [built, part, graphs = std::move(recipe.graphs), before = std::move(recipe.before),
              after = std::move(plan.run)](const Arguments& a) {
    if (before) before(a);
    run(built, graphs, a, part.in(a));
    if (after) after(a);
  };
  return plan;
}

/// The variants of every form, or only the best of the first form that has any.
std::vector<std::string> variants(const Recipes& recipes, const Problem& problem, bool only_best) {
  cuda::decline_f64(problem);
  const Planning planning(problem);
  std::vector<std::string> names;
  std::string reason;
  for (const std::string& form : recipes.forms(problem)) {
    try {
      const Recipe recipe = recipes.recipe(problem, form);
      // The form's other engines may be far slower than the next form with its pass.
      if (recipe.ends_with_relu &&
          cuda::VendorRelu::has_lost_nan(problem, to_string({form, best_engines(problem, recipe)})))
        continue;
      if (only_best) return {to_string({form, best_engines(problem, recipe)})};
      for (std::vector<Engine>& engines : engine_choices(problem, recipe))
        names.push_back(to_string({form, std::move(engines)}));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      reason = error.what();
    }
  }
  if (names.empty()) decline(reason);
  return names;
}

/// Builds a variant's plan, or restores it if `serialized` is given.
Plan build(const Recipes& recipes, const Problem& problem, const std::string& name,
           const std::shared_ptr<const std::string>& serialized) {
  const auto [form, engines] = parse_variant(name);
  // The name may come from a store that another release wrote.
  if (std::ranges::count(recipes.forms(problem), form) == 0) decline("its form is not offered");
  const Planning planning(problem);
  Recipe recipe = recipes.recipe(problem, form);
  const bool ends_with_relu = recipe.ends_with_relu;
  const auto built = BuiltPlans::of(recipe.graphs, gpu_of(problem), engines, serialized.get());
  Plan plan = assemble(std::move(recipe), built);
  if (ends_with_relu) cuda::VendorRelu::require_nan(problem, plan, name);
  return plan;
}

}  // namespace

Kernel make_kernel(const std::string& op, const Recipes& recipes) {
  return {.name = "cudnn." + op,
          .op = op,
          .plan = [=](const Problem& p,
                      const std::string& name) { return build(recipes, p, name, {}); },
          .variants = [=](const Problem& p) { return variants(recipes, p, false); },
          .device = DeviceType::cuda,
          .restore = std::bind_front(build, recipes),
          .best_guess = [=](const Problem& p) { return variants(recipes, p, true).front(); }};
}

Kernel make_kernel(const std::string& op, Recipe (*recipe)(const Problem&)) {
  return make_kernel(op, {.forms = [](const Problem&) { return std::vector<std::string>(1); },
                          .recipe = [recipe](const Problem& problem,
                                             const std::string&) { return recipe(problem); }});
}

}  // namespace opweave::cudnn
