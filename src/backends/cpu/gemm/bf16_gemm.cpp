// The bf16 GEMM treats two adjacent bf16 channels as one 32-bit word, so it reuses the f32 GEMM's
// packing and blocking unchanged.

#include "backends/cpu/gemm/bf16_gemm.hpp"

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "kernels/cpu/gemm/gemm.hpp"
#include "kernels/cpu/simd/isa.hpp"

namespace opweave::cpu {
namespace {

/// Packed bf16 weights: reordered so that the channels are innermost, then packed into panels as if
/// each pair of channels were one float.
class Bf16Weights final : public WeightsForm {
 public:
  Bf16Weights(const Shape& shape, const Dims& order)
      : ordered_(Descriptor::dense(DType::bf16, shape, order)),
        words_(DType::f32, {shape[order[0]], shape.product() / shape[order[0]] / 2}) {}

  Descriptor panels() const { return in_panels(words_.shape(), {0, 1}); }

  void plan_packing(const Problem& problem, Plan& plan) const override {
    plan.workspace = ordered_.extent().size();
    plan.run = [order = make_copy(problem.input(0), {ordered_}, problem.threads()),
                pack = make_copy(words_, {panels()}, problem.threads())](const Arguments& a) {
      order.run(pointers(a.workspace, a.inputs[0]));
      pack.run(pointers(a.outputs[0], a.workspace));
    };
  }

 private:
  Descriptor ordered_;
  Descriptor words_;
};

/// The bf16 GEMM's result and epilogue. A final addition and clamp are done as the sums are
/// rounded, and any steps before those on each tile of sums.
struct Bf16Result {
  Bf16Result(const Problem& problem, Plan& plan, int column_axis) {
    if (problem.accumulates(0)) decline("the result would be rounded to bf16 twice");
    epilogue.stride = lay_out_as_matrix(problem, plan, column_axis);
    std::vector<ChainLink> links = leading_links(problem);
    const bool is_chain = is_finished_after(problem, links.size());
    if (const auto bounds =
            is_chain && !links.empty() ? links.back().clamp_bounds() : std::nullopt) {
      epilogue.low = bounds->low;
      epilogue.high = bounds->high;
      links.pop_back();
    }
    if (is_chain && !links.empty() && links.back().is("add") &&
        problem.input(links.back().input).dtype() == DType::bf16) {
      if (const auto stride = operand_stride(problem, links.back().input, column_axis)) {
        addend = links.back().input;
        epilogue.addend_stride = *stride;
        plan.outputs[0].may_overwrite = {addend};
        links.pop_back();
      }
    }
    steps = {problem, plan, order_ending_in(column_axis, problem.result().shape.size()), 0,
             is_chain ? std::optional(links.size()) : std::nullopt};
  }

  TileSteps steps;
  kernels::Bf16Epilogue epilogue;
  int addend = -1;
};

bool has_whole_pairs(const kernels::Sliding& w) {
  return (w.image_stride | w.down.stride | w.across.stride) % 2 == 0;
}

/// Chooses the left operand's layout, and returns the window over it, with strides in 32-bit words.
kernels::Sliding settle_left(const Problem& problem, Descriptor& x) {
  if (problem.inputs[0].alignment < 4) decline("its pairs are misaligned");
  kernels::Sliding window;
  if (problem.op->name == "conv") {
    const Convolution c = plain_convolution(problem, DType::bf16);
    if (c.groups > 1) decline("it has groups");
    window = sliding_over(x = with_adjacent_channels(x), c.window);
  } else {
    if (!row_stride_of(x, x.rank() - 1)) x = {x.dtype(), x.shape()};
    window = rows_of(x);
  }
  if (!has_whole_pairs(window)) decline("its pairs are misaligned");
  for (std::int64_t* stride : {&window.image_stride, &window.down.stride, &window.across.stride})
    *stride /= 2;
  return window;
}

}  // namespace

Plan plan_bf16_gemm(const Problem& problem) {
  if (!kernels::has_bf16_dot_product()) decline("there is no bf16 dot product on this processor");
  if (kernels::has_matrix_unit() && problem.policy().only.empty())
    decline("oneDNN's kernels for the matrix unit are faster");
  const Shape& shape = problem.input(1).shape();
  const Dims order = packing_order(problem);
  const std::int64_t channels = shape[order.back()];
  if (channels % 2 != 0) decline("its channels do not make pairs");

  Plan plan(problem);
  const kernels::Sliding window = settle_left(problem, plan.inputs[0]);
  auto form = std::make_unique<Bf16Weights>(shape, order);
  const std::int64_t bytes = form->panels().extent().size();
  plan.inputs[1] =
      describe_form({DType::bf16, shape}, text("pairs", order[0]), bytes, std::move(form));
  const Bf16Result result(problem, plan,
                          problem.op->name == "conv" ? 1 : problem.result().shape.size() - 1);
  const kernels::Gemm gemm(window, checked_depth(channels / 2), shape[order[0]], problem.threads(),
                           true);
  plan.workspace = gemm.workspace();
  plan.footprint = gemm.footprint();
  plan.run = [gemm, result, biased = has_bias(problem)](const Arguments& a) {
    const kernels::TileEpilogue wide{{.bias = biased ? a.input<float>(2) : nullptr},
                                     result.steps.bind(a)};
    kernels::Bf16Epilogue narrow = result.epilogue;
    narrow.result = a.output<std::uint16_t>();
    narrow.addend = result.addend >= 0 ? a.input<std::uint16_t>(result.addend) : nullptr;
    gemm.run(a.inputs[0], a.inputs[1], wide, narrow, a.workspace);
  };
  return plan;
}

}  // namespace opweave::cpu
