// Each output is one kernels::Contraction: a loop nest that planning unrolls into lists of offsets.
// One loop is vectorized instead (the "lanes"): the one for which the arithmetic and the copies
// cost least. An operand is copied to the workspace only if it is not f32, has padding, or is not
// contiguous along that loop.

#include "backends/cpu/gemm/small_gemm.hpp"

#include <algorithm>
#include <cstring>

#include "backends/common/elementwise/mapper.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"
#include "core/layout/views.hpp"
#include "kernels/cpu/gemm/small_gemm.hpp"

namespace opweave::cpu {
namespace {

using kernels::Contraction;
using Loop = GemmLoops::Loop;

// Costs in nanoseconds, measured with AVX2. They only rank choices, so they need not be exact.
constexpr std::int64_t kNominalLanes = 8;
constexpr double kMultiplyAddCost = 0.5;
constexpr double kStoreCost = 2;
constexpr double kCopyCost = 40;
constexpr double kCopiedElementCost = 0.5;
/// The highest cost of one output. oneDNN catches up here, at about a matmul of two 32 x 32
/// matrices.
constexpr double kCostLimit = 2500;

struct Operand {
  /// The operand's index in the arrays of GemmLoops: left, right or result.
  int role;
  Descriptor given;
  GemmLoops::Margin margin = {};
  bool needs_copy = false;

  int axis(const Loop& loop) const { return loop.moves[role].axis; }
  bool moves(const Loop& loop) const { return axis(loop) >= 0; }

  Shape outer_shape() const {
    Shape shape = given.shape();
    for (int i = 0; i < margin.before.size(); ++i)
      shape[i] = checked_add(shape[i] + margin.before[i], margin.after[i]);
    return shape;
  }

  bool is_copied(const Loop& lanes) const {
    return needs_copy || given.dtype() != DType::f32 || !given.is_strided() ||
           outer_shape() != given.shape() || (moves(lanes) && given.strides()[axis(lanes)] != 1);
  }
};

/// The two factors, then what they are summed into.
using Operands = std::array<Operand, 3>;

double cost_of(std::span<const Loop> loops, const Loop& lanes, const Operands& operands) {
  double vectors = 1;
  double stores = 1;
  for (const Loop& loop : loops) {
    const std::int64_t steps = &loop == &lanes ? ceil_div(loop.size, kNominalLanes) : loop.size;
    vectors *= static_cast<double>(steps);
    if (operands[2].moves(loop)) stores *= static_cast<double>(steps);
  }
  if (vectors == 0) return 0;
  double cost = (kMultiplyAddCost * vectors) + (kStoreCost * stores);
  for (const Operand& operand : operands) {
    if (operand.is_copied(lanes))
      cost +=
          kCopyCost + (kCopiedElementCost * static_cast<double>(operand.outer_shape().product()));
  }
  return cost;
}

/// Removes from `loops` the one that is cheapest to vectorize, and returns it.
Loop take_lanes(std::vector<Loop>& loops, const Operands& operands, bool any_size) {
  std::erase_if(loops, [](const Loop& loop) { return loop.size == 1; });
  // A single lane is always possible.
  loops.push_back({1, {}});
  const auto cost = [&](const Loop& lanes) { return cost_of(loops, lanes, operands); };
  auto best = loops.end() - 1;
  for (auto loop = loops.begin(); loop != loops.end(); ++loop) {
    const auto moved =
        std::ranges::count_if(loop->moves, [](GemmLoops::Move move) { return move.axis >= 0; });
    const bool adjacent = std::ranges::count(loop->moves, 1, &GemmLoops::Move::count) == 3;
    if (moved >= 2 && adjacent && cost(*loop) < cost(*best)) best = loop;
  }
  if (!any_size && cost(*best) > kCostLimit) decline("the problem is not small");
  const Loop lanes = *best;
  loops.erase(best);
  return lanes;
}

/// Where the contraction finds an operand: in its own memory, or in a copy in the workspace.
struct Site {
  Site(const Operand& operand, const Loop& lanes, std::int64_t& workspace)
      : inner(operand.given), copied(operand.is_copied(lanes)), offset(workspace) {
    if (inner.is_opaque()) decline("it cannot address ", inner);
    if (!copied) return;
    const Dims strides = inner.strided_like(DType::f32, inner.shape()).strides();
    Dims order = Dims::iota(inner.rank());
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) {
      return axis == operand.axis(lanes) ? -1 : strides[static_cast<int>(axis)];
    });
    const Descriptor outer = Descriptor::dense(DType::f32, operand.outer_shape(), order);
    inner = Descriptor::strided(DType::f32, inner.shape(), outer.strides());
    bytes = outer.extent().size();
    has_margin = outer.size() > inner.size();
    if (has_margin) inner_offset = outer.offset_of(operand.margin.before);
    workspace += round_up(bytes, kStorageAlignment);
  }

  float* corner(void* workspace) const {
    return reinterpret_cast<float*>(static_cast<std::byte*>(workspace) + offset);
  }

  Descriptor inner;
  bool copied;
  bool has_margin = false;
  std::int64_t offset;
  std::int64_t bytes = 0;
  /// The elements from the start of the copy, padding included, to the operand's first element.
  std::int64_t inner_offset = 0;
};

void unroll(std::vector<Contraction::Offsets>& list, std::int64_t size, Contraction::Offsets step) {
  std::vector<Contraction::Offsets> longer;
  for (const auto& [a, b, out] : list) {
    for (std::int64_t i = 0; i < size; ++i)
      longer.push_back({a + (i * step.a), b + (i * step.b), out + (i * step.out)});
  }
  list = std::move(longer);
}

Contraction contraction_of(std::span<const Loop> loops, const Loop& lanes, const Operands& operands,
                           std::span<const Site> sites) {
  using enum Contraction::Along;
  Contraction c{.along = !operands[0].moves(lanes)  ? b_and_out
                         : operands[2].moves(lanes) ? all
                                                    : a_and_b,
                .lanes = lanes.size};
  if (lanes.size == 0 || std::ranges::count(loops, 0, &Loop::size) > 0) return c;
  c.places = c.terms = {Contraction::Offsets{}};
  for (const Loop& loop : loops) {
    const auto step = [&](int i) {
      const auto [axis, count] = loop.moves[operands[i].role];
      return axis < 0 ? 0 : count * sites[i].inner.strides()[axis];
    };
    unroll(operands[2].moves(loop) ? c.places : c.terms, loop.size, {step(0), step(1), step(2)});
  }
  return c;
}

/// Computes one output of a plan. Its bias and epilogue are the problem's, if it has them.
class Stage {
 public:
  /// Stands for an input that is the number 1.
  static constexpr int kOne = -1;

  Stage(const Problem& problem, Plan& plan, GemmLoops product, bool any_size, Operands operands,
        std::array<int, 2> inputs, int output, const Descriptor& bias = {})
      : inputs_(inputs), output_(output) {
    const Descriptor result = operands[2].given;
    const bool accumulate = plan.outputs[output].accumulates =
        may_accumulate(problem, plan, output);
    operands[2].needs_copy = accumulate ? bias || !problem.epilogue.empty() : !result.is_dense();
    const Loop lanes = take_lanes(product.loops, operands, any_size);
    if (!operands[1].moves(lanes)) {
      std::swap(operands[0], operands[1]);
      std::swap(inputs_[0], inputs_[1]);
    }

    std::int64_t workspace = 0;
    for (const Operand& operand : operands) sites_.emplace_back(operand, lanes, workspace);
    plan.workspace = std::max(plan.workspace, workspace);
    contraction_ = contraction_of(product.loops, lanes, operands, sites_);
    for (int i = 0; i < 2; ++i) {
      if (sites_[i].copied) copies_[i] = make_copy(operands[i].given, {sites_[i].inner}, 1);
    }

    const Site& sum = sites_[2];
    if (sum.copied) copies_[2] = make_copy(sum.inner, {result, accumulate}, 1);
    if (bias) bias_ = make_copy(views::broadcast(bias, result.shape())->descriptor, {sum.inner}, 1);
    cleared_ = sum.copied ? sum.bytes : accumulate ? 0 : result.extent().size();
    if (problem.epilogue.empty()) return;
    plan.outputs[0].descriptor = sum.inner;
    epilogue_.emplace(mapper(), problem, plan);
    plan.outputs[0].descriptor = result;
  }

  void run(const Arguments& a) const {
    const Site& site = sites_[2];
    float* const corner = site.copied ? site.corner(a.workspace) : a.output<float>(output_);
    void* const sum = corner + site.inner_offset;
    std::memset(corner, 0, cleared_);
    if (bias_) bias_->run(pointers(sum, a.inputs[2]));
    kernels::run(contraction_, factor(a, 0), factor(a, 1), corner);
    if (epilogue_) epilogue_->run({a.inputs, {&sum, 1}, a.workspace, a.options, a.state});
    if (site.copied) copies_[2]->run(pointers(a.outputs[output_], sum));
  }

 private:
  const float* factor(const Arguments& a, int i) const {
    static constexpr float kValueOne = 1;
    if (inputs_[i] == kOne) return &kValueOne;
    const Site& site = sites_[i];
    if (!site.copied) return a.input<float>(inputs_[i]);
    float* const corner = site.corner(a.workspace);
    if (site.has_margin) std::memset(corner, 0, site.bytes);
    copies_[i]->run(pointers(corner + site.inner_offset, a.inputs[inputs_[i]]));
    return corner;
  }

  std::array<int, 2> inputs_;
  int output_;
  std::vector<Site> sites_;
  std::array<std::optional<kernels::Map>, 3> copies_;
  std::optional<kernels::Map> bias_;
  std::int64_t cleared_ = 0;
  Contraction contraction_;
  std::optional<EpiloguePass> epilogue_;
};

/// The loops of the bias's gradient, written as a contraction of the result's gradient with 1.
GemmLoops bias_loops(const Shape& result, GemmLoops product) {
  product.loops.clear();
  for (int axis = 0; axis < result.size(); ++axis)
    product.loops.push_back({result[axis], {{{}, {axis == product.bias_axis ? 0 : -1}, {axis}}}});
  return product;
}

}  // namespace

double most_small_gemm_products() { return kCostLimit / kMultiplyAddCost * kNominalLanes; }

Plan plan_small_gemm(const Problem& problem, const GemmLoops& product, bool any_size) {
  require_dtype(problem, 0, {DType::f32, DType::bf16, DType::f16});
  Plan plan = gemm_layouts(problem);
  if (product.images && problem.wants(0) && !problem.destination())
    plan.outputs[0].descriptor = {problem.result().dtype, problem.result().shape, "channels_last"};
  const auto in = [&](int role, int i) {
    return Operand{role, problem.input(i), product.margins[role]};
  };
  const auto out = [&](int role, int i) {
    return Operand{role, plan.outputs[i].descriptor, product.margins[role]};
  };
  std::vector<Stage> stages;
  const auto add = [&](const GemmLoops& loops, const Operands& operands, std::array<int, 2> inputs,
                       int output, const Descriptor& bias = {}) {
    if (output < std::ssize(problem.outputs) && problem.wants(output))
      stages.emplace_back(problem, plan, loops, any_size, operands, inputs, output, bias);
  };

  if (problem.outputs.size() == 1) {
    const int trailing = problem.result().shape.size() - 1 - product.bias_axis;
    add(product, {in(0, 0), in(1, 1), out(2, 0)}, {0, 1}, 0,
        has_bias(problem) ? along_channels(plan.inputs[2], trailing) : Descriptor());
  } else {
    add(product, {in(2, 0), in(1, 2), out(0, 0)}, {0, 2}, 0);
    add(product, {in(2, 0), in(0, 1), out(1, 1)}, {0, 1}, 1);
    if (problem.outputs.size() > 2) {
      add(bias_loops(problem.input(0).shape(), product),
          {{{0, {DType::f32, {}}}, {2, problem.input(0)}, {1, plan.outputs[2].descriptor}}},
          {Stage::kOne, 0}, 2);
    }
  }
  plan.run = [stages = std::move(stages)](const Arguments& a) {
    for (const Stage& stage : stages) stage.run(a);
  };
  return plan;
}

}  // namespace opweave::cpu
