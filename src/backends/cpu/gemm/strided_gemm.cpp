// Each output is one kernels::StridedGemm, and planning only sorts the operator's loops by the
// operands that they move. The columns are the loop along which the output is contiguous, so a
// column-major destination swaps the factors. Loops that step as one are joined, so a stack times
// one matrix is a single tall GEMM.

#include "backends/cpu/gemm/strided_gemm.hpp"

#include <algorithm>

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "core/layout/views.hpp"
#include "kernels/cpu/gemm/strided_gemm.hpp"

namespace opweave::cpu {
namespace {

using kernels::StridedGemm;

constexpr int kNone = -1;

/// An input or output of the plan, and its index in the arrays of GemmLoops.
struct Operand {
  int index;
  int role;
};

struct Operands {
  Operand left;
  Operand right;
  Operand output;
};

/// A loop with the axes of the output that it goes over. A loop that is summed over has none.
struct AxesLoop : StridedGemm::Loop {
  Dims axes = {};
};

std::int64_t stride_of(const Descriptor& d, const GemmLoops::Loop& loop, int role) {
  const int axis = loop.moves[role].axis;
  return axis < 0 ? 0 : d.strides()[axis];
}

/// The loops of more than one step, with their strides in the factors and the output.
std::vector<AxesLoop> loops_of(const GemmLoops& product, const Plan& plan, const Operands& o) {
  std::vector<AxesLoop> loops;
  loops.reserve(product.loops.size());
  for (const GemmLoops::Loop& loop : product.loops) {
    if (loop.size == 1) continue;
    const int axis = loop.moves[o.output.role].axis;
    loops.push_back({{loop.size,
                      {stride_of(plan.inputs[o.left.index], loop, o.left.role),
                       stride_of(plan.inputs[o.right.index], loop, o.right.role),
                       stride_of(plan.outputs[o.output.index].descriptor, loop, o.output.role)}},
                     axis < 0 ? Dims() : Dims(axis)});
  }
  return loops;
}

/// Removes and returns a loop that can be the columns, and that goes along `axis` unless that is
/// kNone. If there is no such loop, it returns one of a single step.
AxesLoop take_columns(std::vector<AxesLoop>& loops, int axis) {
  const auto found = std::ranges::find_if(loops, [&](const AxesLoop& loop) {
    return loop.strides.result == 1 && (loop.strides.left == 0 || loop.strides.right == 0) &&
           (axis == kNone || loop.axes[0] == axis);
  });
  if (found == loops.end()) return {};
  const AxesLoop columns = *found;
  loops.erase(found);
  return columns;
}

/// Joins neighbours that step as one. A loop that is summed over is never joined with another kind.
void join(std::vector<AxesLoop>& loops) {
  for (std::int64_t i = std::ssize(loops) - 1; i > 0; --i) {
    AxesLoop& outer = loops[i - 1];
    const AxesLoop& inner = loops[i];
    const auto follows = [&](std::int64_t StridedGemm::Strides::* stride) {
      return outer.strides.*stride == inner.size * (inner.strides.*stride);
    };
    using Strides = StridedGemm::Strides;
    if (!follows(&Strides::left) || !follows(&Strides::right) || !follows(&Strides::result) ||
        !follows(&Strides::addend) || outer.axes.empty() != inner.axes.empty())
      continue;
    outer.size *= inner.size;
    outer.strides = inner.strides;
    outer.axes.append(inner.axes);
    loops.erase(loops.begin() + i);
  }
}

/// Removes and returns the longest of the loops that qualify, or returns one of a single step.
template <class Predicate>
AxesLoop take_longest(std::vector<AxesLoop>& loops, const Predicate& qualifies) {
  auto best = loops.end();
  for (auto loop = loops.begin(); loop != loops.end(); ++loop) {
    if (qualifies(*loop) && (best == loops.end() || loop->size >= best->size)) best = loop;
  }
  if (best == loops.end()) return {};
  const AxesLoop longest = *best;
  loops.erase(best);
  return longest;
}

/// Computes one output of a plan. Its bias and epilogue are the problem's, if it has them.
class Stage {
 public:
  Stage(const Problem& problem, Plan& plan, const GemmLoops& product, const Operands& operands)
      : left_(operands.left.index),
        right_(operands.right.index),
        output_(operands.output.index),
        has_bias_(has_bias(problem)) {
    Descriptor& output = plan.outputs[output_].descriptor;
    const int last = output.rank() - 1;
    std::vector<AxesLoop> loops;
    AxesLoop columns;
    const auto has_columns = [&] {
      loops = loops_of(product, plan, operands);
      columns = take_columns(loops, has_bias_ ? last : kNone);
      return columns.size > 1 || last < 0 || output.shape()[last] == 1;
    };
    if (!output.is_strided() || !has_columns()) {
      output = {DType::f32, output.shape()};
      has_columns();
    }
    if (columns.strides.left != 0) {
      std::swap(left_, right_);
      std::swap(columns.strides.left, columns.strides.right);
      for (AxesLoop& loop : loops) std::swap(loop.strides.left, loop.strides.right);
    }
    const std::size_t steps_done = plan_registers(problem, plan, columns, loops);

    join(loops);
    const AxesLoop depth = take_longest(loops, [](const AxesLoop& l) { return l.axes.empty(); });
    const AxesLoop rows = take_longest(
        loops, [](const AxesLoop& l) { return !l.axes.empty() && l.strides.right == 0; });
    StridedGemm::Loops nest{rows, columns, depth, {}, {}};
    Dims order;
    for (const AxesLoop& loop : loops) {
      (loop.axes.empty() ? nest.outer_depth : nest.batch).push_back(loop);
      order.append(loop.axes);
    }
    order.append(rows.axes);
    if (last >= 0) order.push_back(columns.size > 1 ? columns.axes[0] : last);
    if (!problem.epilogue.empty()) steps_ = {problem, plan, order, steps_done};

    gemm_.emplace(std::move(nest), problem.threads());
    plan.workspace = std::max(plan.workspace, gemm_->workspace());
    plan.detail.append(plan.detail.empty() ? "" : ", ").append(gemm_->method());
  }

  void run(const Arguments& a) const {
    kernels::TileEpilogue epilogue{registers_, steps_.bind(a)};
    epilogue.result = a.output<float>(output_);
    if (has_bias_) epilogue.bias = a.input<float>(2);
    if (accumulates_) epilogue.addend = epilogue.result;
    if (addend_ != kNone) epilogue.addend = a.input<float>(addend_);
    gemm_->run(a.input<float>(left_), a.input<float>(right_), epilogue, a.workspace);
  }

 private:
  /// Plans what happens in registers: the accumulation, or a leading addition and clamp. It gives
  /// `loops` the addend's strides, and returns how many of the epilogue's steps it has taken.
  std::size_t plan_registers(const Problem& problem, Plan& plan, const AxesLoop& columns,
                             std::vector<AxesLoop>& loops) {
    if (problem.epilogue.empty()) {
      accumulates_ = plan.outputs[output_].accumulates = may_accumulate(problem, plan, output_);
      for (AxesLoop& loop : loops) loop.strides.addend = loop.strides.result;
      return 0;
    }
    const std::vector<ChainLink> links = leading_links(problem);
    std::size_t done = 0;
    if (!links.empty() && links[0].is("add") && problem.input(links[0].input).is_strided() &&
        problem.input(links[0].input).dtype() == DType::f32) {
      const Descriptor addend =
          views::broadcast(problem.input(links[0].input), problem.result().shape)->descriptor;
      const auto stride = [&](const AxesLoop& loop) {
        return loop.axes.empty() ? 0 : addend.strides()[static_cast<int>(loop.axes[0])];
      };
      if (columns.size == 1 || stride(columns) == 1) {
        for (AxesLoop& loop : loops) loop.strides.addend = stride(loop);
        addend_ = links[done++].input;
        if (links[0].is_only_reader) plan.outputs[0].may_overwrite = {addend_};
      }
    }
    if (const auto bounds = done < links.size() ? links[done].clamp_bounds() : std::nullopt) {
      registers_.low = bounds->low;
      registers_.high = bounds->high;
      ++done;
    }
    return done;
  }

  int left_;
  int right_;
  int output_;
  int addend_ = kNone;
  bool has_bias_;
  bool accumulates_ = false;
  kernels::RegisterEpilogue registers_;
  TileSteps steps_;
  std::optional<StridedGemm> gemm_;
};

Plan plan_in_f32(const Problem& problem) {
  Plan plan(problem);
  const int first = first_factor(problem);
  for (Descriptor& input : std::span(plan.inputs).first(first + 2)) {
    if (input.size() == 0) decline("an operand is empty");
    if (!input.is_strided()) input = input.strided_like(DType::f32, input.shape());
  }
  const GemmLoops product = matrix_loops(problem);
  if (first == 0) {
    if (has_bias(problem) && !plan.inputs[2].is_row_major())
      plan.inputs[2] = {DType::f32, problem.input(2).shape()};
    plan.takes_misaligned =
        !problem.inputs[1].frozen && is_aligned_but_for(problem, {1, has_bias(problem) ? 2 : 1});
    Stage stage(problem, plan, product, {{0, 0}, {1, 1}, {0, 2}});
    plan.run = [stage = std::move(stage)](const Arguments& a) { stage.run(a); };
    return plan;
  }
  std::vector<Stage> stages;
  stages.reserve(2);
  if (problem.wants(0))
    stages.emplace_back(problem, plan, product, Operands{{0, 2}, {2, 1}, {0, 0}});
  if (problem.wants(1))
    stages.emplace_back(problem, plan, product, Operands{{0, 2}, {1, 0}, {1, 1}});
  std::optional<SumToShape> for_bias;
  if (problem.outputs.size() > 2 && problem.wants(2)) for_bias = bias_gradient(problem, plan, 0);
  plan.run = [stages = std::move(stages), for_bias = std::move(for_bias)](const Arguments& a) {
    for (const Stage& stage : stages) stage.run(a);
    if (for_bias) for_bias->run(a.inputs[0], a.outputs[2], a.workspace);
  };
  return plan;
}

}  // namespace

Plan plan_strided_gemm(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32, DType::bf16, DType::f16});
  if (problem.input(0).dtype() == DType::f32) return plan_in_f32(problem);
  Plan plan = plan_in_f32(in_f32(problem, 0).value());
  // The dispatcher converts the half operands, but an f32 one may still be misaligned.
  plan.takes_misaligned = false;
  return plan;
}

}  // namespace opweave::cpu
