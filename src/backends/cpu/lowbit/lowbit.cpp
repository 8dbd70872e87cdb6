#include "opweave/ops/lowbit.hpp"

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/index/indexer.hpp"
#include "backends/cpu/lowbit/weights.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/lowbit/gemm.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {
namespace {

using kernels::StridedFloats;

constexpr std::initializer_list<DType> kFloats = {DType::f32, DType::bf16, DType::f16};

StridedFloats adjacent(DType dtype, bool accumulate = false) {
  return {element_of(dtype), size_of(dtype), accumulate};
}

/// `d` as rows along its last axis. It is made row-major if it cannot be seen so.
kernels::LowBitGemm::Matrix as_matrix(Descriptor& d) {
  const auto row_stride = [&] { return d.size() > 0 ? row_stride_of(d, d.rank() - 1) : 0; };
  if (!row_stride()) d = {d.dtype(), d.shape()};
  return {adjacent(d.dtype()), row_stride().value() * size_of(d.dtype())};
}

/// A row of floats for each thread, as a plan's whole workspace.
class RowBuffers {
 public:
  RowBuffers(Plan& plan, std::int64_t length, int threads)
      : stride_(round_up(length, kStorageAlignment)) {
    plan.workspace = checked_mul(stride_, threads * size_of(DType::f32));
  }

  float* of(const Arguments& a, int thread) const {
    return static_cast<float*>(a.workspace) + (thread * stride_);
  }

 private:
  std::int64_t stride_;
};

Plan plan_linear(const Problem& problem) {
  constexpr int kBias = 4;
  require_dtype(problem, 0, kFloats);
  Plan plan = gemm_layouts(problem);
  const LowBitOperands weights(problem, plan, 1, true);
  if (problem.has(kBias)) plan.inputs[kBias] = {DType::f32, problem.input(kBias).shape()};
  Plan::Result& output = plan.outputs[0];
  const kernels::LowBitGemm::Matrix x = as_matrix(plan.inputs[0]);
  kernels::LowBitGemm::Matrix result = as_matrix(output.descriptor);
  output.accumulates = may_accumulate(problem, plan, 0);
  result.elements = adjacent(output.descriptor.dtype(), output.accumulates);
  output.may_overwrite = {0};
  for (int i = problem.input_count(); i < std::ssize(problem.inputs); ++i)
    output.may_overwrite.push_back(i);
  const TileSteps steps(problem, plan, Dims::iota(output.descriptor.rank()));

  const kernels::LowBitFormat format = lowbit_format(problem);
  const kernels::LowBitGemm gemm(format, has_int8_activations(problem),
                                 output.descriptor.size() / format.rows, x, result,
                                 problem.threads());
  plan.workspace = gemm.workspace();
  plan.detail = has_int8_activations(problem) ? "int8 activations" : "f32 activations";
  plan.run = [gemm, weights, steps](const Arguments& a) {
    gemm.run({a.input<std::byte>(0), weights.bind(a), a.input<float>(kBias), steps.bind(a),
              a.output<std::byte>()},
             a.workspace);
  };
  return plan;
}

/// A frozen table is read in the matmul's panels. A model whose last layer shares its embedding's
/// weights then holds them once.
Plan plan_embedding(const Problem& problem) {
  require_dtype(problem, 2, kFloats);
  Plan plan = row_major_plan(problem);
  const LowBitOperands weights(problem, plan, 0, problem.inputs[0].frozen);
  const kernels::LowBitFormat format = lowbit_format(problem);
  const int threads = kernels::threads_for(plan.outputs[0].descriptor.size(), problem.threads());
  const RowBuffers buffers(plan, format.depth, threads);
  const Selection selection = lowbit_selection(problem);
  const IndexReader reader(problem, plan, selection, {DType::u8, selection.table});
  plan.outputs[0].accumulates = may_accumulate(problem, plan, 0);
  const StridedFloats result = adjacent(problem.result().dtype, plan.outputs[0].accumulates);
  plan.run = [=, count = problem.input(1).size(), axis = reader.axis()](const Arguments& a) {
    const void* const indices = reader.read(a);
    kernels::parallel_for(count, threads, [&](std::int64_t begin, std::int64_t end, int thread) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t index = axis.element == kernels::Element::i32
                                       ? static_cast<const std::int32_t*>(indices)[i]
                                       : static_cast<const std::int64_t*>(indices)[i];
        std::byte* const to = a.output<std::byte>() + (i * format.depth * result.stride());
        float* const values = result.target(to, buffers.of(a, thread));
        dequantize_row(format, weights.layout(), weights.bind(a), axis.wrap(index), values);
        result.commit(values, format.depth, to);
      }
    });
  };
  return plan;
}

Plan plan_quantize(const Problem& problem) {
  require_dtype(problem, 0, kFloats);
  Plan plan = row_major_plan(problem);
  const kernels::LowBitFormat format = lowbit_format(problem);
  const int threads = kernels::threads_for(problem.input(0).size(), problem.threads());
  const RowBuffers buffers(plan, format.depth, threads);
  const StridedFloats floats = adjacent(problem.input(0).dtype());
  const bool symmetric = problem.options<LowBitQuantizeOptions>().symmetric;
  const auto rounded = [floats](float value) {
    alignas(float) std::byte stored[sizeof(float)];
    floats.store(&value, 1, stored);
    floats.load(stored, 1, &value);
    return value;
  };
  const auto quantize_row = [=](const Arguments& a, std::int64_t row, float* buffer) {
    const float* const x = floats.read(
        a.input<std::byte>(0) + (row * format.depth * floats.stride()), format.depth, buffer);
    auto* const codes = a.output<std::uint8_t>(0);
    for (std::int64_t group = 0; group < format.groups; ++group) {
      const auto [scale, zero_point] = kernels::quantize_group(
          format, symmetric, group, [x](std::int64_t k) { return x[k]; }, rounded,
          codes == nullptr ? codes : codes + (row * format.row_bytes));
      const std::int64_t place = (row * format.groups) + group;
      if (a.outputs[1] != nullptr)
        floats.store(&scale, 1, a.output<std::byte>(1) + (place * floats.stride()));
      if (a.outputs[2] != nullptr)
        a.output<std::uint8_t>(2)[place] = static_cast<std::uint8_t>(zero_point);
    }
  };
  plan.run = [=](const Arguments& a) {
    kernels::parallel_for(format.rows, threads,
                          [&](std::int64_t begin, std::int64_t end, int thread) {
                            for (std::int64_t row = begin; row < end; ++row)
                              quantize_row(a, row, buffers.of(a, thread));
                          });
  };
  return plan;
}

}  // namespace

void add_lowbit_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(highway_kernel("lowbit_linear", plan_linear));
  kernels.push_back(highway_kernel("lowbit_embedding", plan_embedding));
  kernels.push_back(highway_kernel("lowbit_quantize", plan_quantize));
}

}  // namespace opweave::cpu
