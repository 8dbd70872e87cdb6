#include "opweave/ops/norm.hpp"

#include "backends/cpu/conv/images.hpp"
#include "backends/cpu/onednn/primitive.hpp"
#include "backends/cpu/planning.hpp"

namespace opweave::onednn {
namespace {

Plan plan_batch_norm(const Problem& problem, const std::string& /*variant*/) {
  require_ordinary_operands(problem);
  if (!problem.epilogue.empty()) decline("it has no epilogue");
  const Descriptor& given = problem.input(0);
  const Descriptor x =
      cpu::ImageLayout::for_input(problem, 0).describe(given.dtype(), given.shape());
  auto flags = dnnl::normalization_flags::use_global_stats;
  if (problem.has(3)) flags |= dnnl::normalization_flags::use_scale;
  if (problem.has(4)) flags |= dnnl::normalization_flags::use_shift;
  const dnnl::batch_normalization_forward::primitive_desc desc(
      engine(), dnnl::prop_kind::forward_inference, to_desc(x), to_desc(x),
      static_cast<float>(problem.options<BatchNormOptions>().epsilon), flags, attributes(problem));
  std::vector<int> arguments = {DNNL_ARG_DST, DNNL_ARG_SRC, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE};
  if (problem.has(3)) arguments.push_back(DNNL_ARG_SCALE);
  if (problem.has(4)) arguments.push_back(DNNL_ARG_SHIFT);
  const Primitive primitive(desc, arguments, problem.threads());

  Plan plan(problem);
  plan.inputs[0] = x;
  for (int i = 1; i < 5; ++i) {
    if (problem.has(i)) plan.inputs[i] = {DType::f32, problem.input(i).shape()};
  }
  plan.outputs[0] = {.descriptor = x, .may_overwrite = {0}};
  plan.workspace = primitive.workspace();
  plan.detail = primitive.name();
  plan.run = [primitive](const Arguments& a) {
    const auto& in = a.inputs;
    primitive.run({a.outputs[0], in[0], in[1], in[2], in[3] != nullptr ? in[3] : in[4], in[4]},
                  a.workspace, a.state);
  };
  return plan;
}

}  // namespace

void add_norm_kernels(std::vector<Kernel>& kernels) {
  cpu::add_with_halves(kernels, kernel("batch_norm", plan_batch_norm));
}

}  // namespace opweave::onednn
