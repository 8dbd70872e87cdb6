// dynamic_quantize, and the quantized matmuls and convolutions that the vendors' libraries decline.

#include "backends/cuda/int8/factors.hpp"
#include "kernels/cuda/int8/dynamic_quantize.hpp"

namespace opweave::cuda {
namespace {

Plan plan_dynamic(const Problem& problem) {
  Plan plan(problem);
  Descriptor& x = plan.inputs[0];
  x = x.strided_like(DType::f32, x.shape());
  if (problem.wants(0)) plan.outputs[0].descriptor = x.like(DType::u8, x.shape());
  const kernels::cuda::DynamicQuantization work(x.size(), multiprocessors(problem));
  const WorkspacePart ranges(plan, work.workspace());
  plan.run = [=](const Arguments& a) {
    work.run(a.input<float>(0), a.output<std::uint8_t>(0), a.output<float>(1),
             a.output<std::uint8_t>(2), ranges.in(a), stream_for(a));
  };
  return plan;
}

Plan plan_int8_gemm(const Problem& problem) {
  Plan plan(problem);
  const IntegerFactors factors(problem, plan);
  const Int8Epilogue result(problem, plan);
  plan.footprint = sizeof factors + sizeof result;
  plan.run = [=](const Arguments& a) {
    multiply(factors.in(a), result.in(a), stream_for(a));
    result.complete(a);
  };
  return plan;
}

}  // namespace

void add_int8_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(own_kernel("dynamic_quantize", plan_dynamic));
  kernels.push_back(own_kernel("quantized_conv", plan_int8_gemm));
  kernels.push_back(own_kernel("quantized_matmul", plan_int8_gemm));
}

}  // namespace opweave::cuda
