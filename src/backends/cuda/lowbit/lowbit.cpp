#include "opweave/ops/lowbit.hpp"

#include "backends/common/lowbit/format.hpp"
#include "backends/cuda/gemm/planning.hpp"
#include "backends/cuda/index/indexer.hpp"
#include "core/checked.hpp"
#include "kernels/cuda/lowbit/lowbit.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::TypedData;

/// Gives a run's arrays their element types.
class TypedOperands {
 public:
  TypedOperands(const Problem& problem, const Plan& plan)
      : format_(lowbit_format(problem)), accumulates_(plan.outputs[0].accumulates) {
    const auto element = [](const Descriptor& d) { return element_of(d ? d.dtype() : DType::f32); };
    for (const Descriptor& input : plan.inputs) inputs_.push_back(element(input));
    result_ = element(plan.outputs[0].descriptor);
  }

  const kernels::LowBitFormat& format() const { return format_; }
  TypedData input(const Arguments& a, int i) const { return {a.inputs[i], inputs_[i]}; }
  /// The scales and the zero points are inputs 2 and 3 of both operators that read weights.
  kernels::cuda::LowBitArrays weights(const Arguments& a, int codes) const {
    return {format_, a.input<std::uint8_t>(codes), input(a, 2), input(a, 3)};
  }
  kernels::cuda::TypedResult result(const Arguments& a) const {
    return {a.outputs[0], result_, accumulates_};
  }

 private:
  kernels::LowBitFormat format_;
  std::vector<kernels::Element> inputs_;
  kernels::Element result_;
  bool accumulates_;
};

Plan plan_linear(const Problem& problem) {
  constexpr int kBias = 4;
  decline_f64(problem);
  Plan plan = row_major_plan(problem);
  settle_output(problem, plan, 0);
  const FinishingPass epilogue(problem, plan, {}, 0);
  const TypedOperands operands(problem, plan);
  const WorkspacePart rounded(plan, has_int8_activations(problem)
                                        ? checked_mul(problem.input(0).size(), size_of(DType::f32))
                                        : 0);
  plan.run = [=, rows = problem.result().shape.product() /
                        operands.format().rows](const Arguments& a) {
    TypedData x = operands.input(a, 0);
    if (rounded.size() > 0) {
      round_activations(operands.format(), x, rows, rounded.in<float>(a), stream_for(a));
      x = {rounded.in(a)};
    }
    multiply_lowbit(x, rows, operands.weights(a, 1), operands.input(a, kBias), operands.result(a),
                    stream_for(a));
    epilogue.run(a);
  };
  return plan;
}

Plan plan_embedding(const Problem& problem) {
  decline_f64(problem);
  Plan plan = row_major_plan(problem);
  settle_output(problem, plan, 0);
  const IndexReader reader(problem, plan, lowbit_selection(problem), false);
  plan.run = [reader, operands = TypedOperands(problem, plan),
              count = problem.input(1).size()](const Arguments& a) {
    reader.check(a);
    embed_lowbit(operands.weights(a, 0), operands.input(a, 1), count, operands.result(a),
                 stream_for(a));
  };
  return plan;
}

Plan plan_quantize(const Problem& problem) {
  decline_f64(problem);
  Plan plan = row_major_plan(problem);
  plan.run = [operands = TypedOperands(problem, plan),
              symmetric = problem.options<LowBitQuantizeOptions>().symmetric](const Arguments& a) {
    quantize_lowbit(operands.format(), symmetric, operands.input(a, 0), a.output<std::uint8_t>(0),
                    a.outputs[1], a.output<std::uint8_t>(2), stream_for(a));
  };
  return plan;
}

}  // namespace

void add_lowbit_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(own_kernel("lowbit_linear", plan_linear));
  kernels.push_back(own_kernel("lowbit_embedding", plan_embedding));
  kernels.push_back(own_kernel("lowbit_quantize", plan_quantize));
}

}  // namespace opweave::cuda
