#include "opweave/ops/reduce.hpp"

#include "backends/common/layouts.hpp"
#include "backends/common/reduce/cumprod.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/items.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/reduce/totals.hpp"
#include "backends/cpu/softmax/line_panels.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/reduce/cumsum.hpp"
#include "kernels/cpu/reduce/gradients.hpp"
#include "ops/reduce/reduced_axes.hpp"

namespace opweave::cpu {
namespace {

using kernels::Reducer;
using Gradient = kernels::ReduceGradient::Of;

struct Pass {
  Reducer reducer;
  /// What each total is then divided by.
  enum class Divisor : std::uint8_t { none, count, degrees_of_freedom } divisor = Divisor::none;
};

constexpr Pass kMean = {Reducer::sum, Pass::Divisor::count};

/// Passes over x, whose totals lie one after another at the start of the workspace. Each pass is
/// given the totals of the one before: the means for a variance, or the maxima for an argmax.
class Passes {
 public:
  Passes(const std::vector<Pass>& passes, const Descriptor& x, const ReducedAxes& axes,
         int threads) {
    for (const auto& [reducer, divisor] : passes) {
      const double divisors[] = {1, static_cast<double>(axes.count), axes.degrees_of_freedom};
      steps_.push_back(
          {Totals(reducer, x, axes.kept, threads), divisors[static_cast<int>(divisor)], bytes_});
      bytes_ = checked_add(bytes_, steps_.back().totals.bytes());
    }
  }

  const Descriptor& descriptor() const { return steps_.front().totals.descriptor(); }
  std::int64_t bytes() const { return bytes_; }

  /// Returns the totals of the last pass.
  const void* run(const void* x, void* workspace) const {
    const void* previous = nullptr;
    for (const auto& [totals, divisor, offset] : steps_) {
      void* const place = static_cast<std::byte*>(workspace) + offset;
      totals.run(x, place, previous);
      if (divisor != 1) totals.divide(place, divisor);
      previous = place;
    }
    return previous;
  }

 private:
  struct Step {
    Totals totals;
    double divisor;
    std::int64_t offset;
  };

  std::vector<Step> steps_;
  std::int64_t bytes_ = 0;
};

Plan plan_reduction(const Problem& problem, const std::vector<Pass>& recipe) {
  const ReducedAxes axes = reduced_axes_of(problem);
  Plan plan(problem);
  plan.inputs[0] = addressable(plan.inputs[0]);
  const Passes passes(recipe, plan.inputs[0], axes, problem.threads());
  const Descriptor totals = with_unit_axes(passes.descriptor(), axes.result);
  const Descriptor out =
      problem.destination() ? addressable(problem.destination()) : result_like(problem, 0, totals);
  plan.outputs[0] = {out, problem.accumulates(0), {0}};
  plan.workspace = passes.bytes();
  plan.run = [passes, store = make_copy(totals, {out, problem.accumulates(0)}, problem.threads())](
                 const Arguments& a) {
    store.run(pointers(a.outputs[0], passes.run(a.inputs[0], a.workspace)));
  };
  return plan;
}

/// The gradient of a sum or a mean: `grad`, broadcast and perhaps divided.
Plan plan_spread(const Problem& problem, bool divides) {
  const ReducedAxes axes = reduced_axes_of(problem);
  Plan plan = elementwise_layouts(problem);
  std::vector<MapOperand> operands = {{plan.outputs[0].descriptor, problem.accumulates(0)},
                                      {with_unit_axes(plan.inputs[0], axes.kept)}};
  const bool wide = problem.input(0).dtype() == DType::f64;
  if (divides) operands.push_back({Descriptor(wide ? DType::f64 : DType::f32, Shape())});
  plan.run = [map = divides ? make_map("mul", operands, problem.threads())
                            : make_map(nullptr, axes.input, operands, 1, problem.threads()),
              wide, share = 1 / static_cast<double>(axes.count)](const Arguments& a) {
    const auto narrow = static_cast<float>(share);
    map.run(pointers(a.outputs[0], a.inputs[0], wide ? static_cast<const void*>(&share) : &narrow));
  };
  return plan;
}

Plan plan_gradient(const Problem& problem, Gradient of, const std::vector<Pass>& recipe) {
  const ReducedAxes axes = reduced_axes_of(problem);
  const int threads = problem.threads();
  Plan plan = elementwise_layouts(problem);
  const Descriptor& x = plan.inputs[1];
  const Passes passes(recipe, x, axes, threads);
  const Descriptor& totals = passes.descriptor();

  // The product of all elements can be out of f32's range even if each product of all but one of
  // them is not, so prod's gradient is computed in f64.
  const bool wide = x.dtype() == DType::f64 || of == Gradient::product;
  const auto steps =
      kernels::find_reduce_gradient(of, wide ? kernels::Domain::f64 : kernels::Domain::f32);
  const Descriptor coefficient = totals.like(wide ? DType::f64 : DType::f32, axes.kept);
  const std::int64_t coefficient_bytes = round_up(coefficient.extent().size(), 64);
  plan.workspace = checked_add(passes.bytes(), steps.coefficients * coefficient_bytes);

  std::vector<MapOperand> small(steps.coefficients, {coefficient});
  std::vector<MapOperand> large = {{plan.outputs[0].descriptor, problem.accumulates(0)}, {x}};
  large.insert(large.end(), small.begin(), small.end());
  small.insert(small.end(), {{with_unit_axes(plan.inputs[0], axes.kept)}, {totals}, {totals}});
  plan.run = [passes, coefficient_bytes, coefficients = steps.coefficients,
              count = axes.degrees_of_freedom,
              prepare = make_map(steps.prepare, axes.kept, small, steps.coefficients, threads),
              apply = make_map(steps.apply, axes.input, large, 1, threads)](const Arguments& a) {
    const void* const last_totals = passes.run(a.inputs[1], a.workspace);
    kernels::Pointers to_prepare = pointers(a.inputs[0], a.workspace, last_totals);
    kernels::Pointers to_apply = pointers(a.outputs[0], a.inputs[1]);
    std::shift_right(to_prepare.begin(), to_prepare.end(), coefficients);
    for (int i = 0; i < coefficients; ++i) {
      to_prepare[i] = to_apply[2 + i] =
          static_cast<std::byte*>(a.workspace) + passes.bytes() + (i * coefficient_bytes);
    }
    prepare.run(to_prepare, {count});
    apply.run(to_apply);
  };
  return plan;
}

Plan plan_cumsum(const Problem& problem, bool mirrored) {
  const auto& options = problem.options<CumsumOptions>();
  Plan plan = plan_along_axis(problem, 0);
  const kernels::Cumsum cumsum(lines_of(plan.inputs[0], options.axis),
                               element_of(problem.input(0).dtype()),
                               {.exclusive = options.exclusive,
                                .reverse = options.reverse != mirrored,
                                .accumulate = problem.accumulates(0)},
                               problem.threads());
  plan.workspace = cumsum.workspace();
  plan.run = [cumsum](const Arguments& a) { cumsum.run(a.inputs[0], a.outputs[0], a.workspace); };
  return plan;
}

}  // namespace

void add_reduce_kernels(std::vector<Kernel>& kernels) {
  const auto add = [&](const char* op, auto planner, const auto&... settings) {
    kernels.push_back(
        highway_kernel(op, [=](const Problem& problem) { return planner(problem, settings...); }));
  };
  using Recipe = std::vector<Pass>;
  using enum Reducer;
  add("sum", plan_reduction, Recipe{{sum}});
  add("prod", plan_reduction, Recipe{{product}});
  add("mean", plan_reduction, Recipe{kMean});
  add("variance", plan_reduction,
      Recipe{kMean, {squared_deviations, Pass::Divisor::degrees_of_freedom}});
  add("min", plan_reduction, Recipe{{min}});
  add("max", plan_reduction, Recipe{{max}});
  add("argmin", plan_reduction, Recipe{{min}, {first_match}});
  add("argmax", plan_reduction, Recipe{{max}, {first_match}});
  add("all", plan_reduction, Recipe{{all_nonzero}});
  add("any", plan_reduction, Recipe{{nonzeros}});
  add("cumsum", plan_cumsum, false);
  add("sum_backward", plan_spread, false);
  add("mean_backward", plan_spread, true);
  add("prod_backward", plan_gradient, Gradient::product, Recipe{{nonzero_product}, {nonzeros}});
  add("variance_backward", plan_gradient, Gradient::variance, Recipe{kMean});
  add("min_backward", plan_gradient, Gradient::extreme, Recipe{{min}, {matches}});
  add("max_backward", plan_gradient, Gradient::extreme, Recipe{{max}, {matches}});
  add("cumsum_backward", plan_cumsum, true);
  for (const char* op : {"cumprod", "cumprod_backward"})
    kernels.push_back(highway_kernel(op, plan_cumprod<Items>));
}

}  // namespace opweave::cpu
