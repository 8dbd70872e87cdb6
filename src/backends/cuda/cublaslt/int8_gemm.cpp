// cuBLASLt's integer kernels take only A transposed and B as it is, with addresses, leading
// dimensions, m and k in multiples of 4. So A is the weights, B is x, and both are contiguous along
// k. A factor that is not such a matrix of s8 is copied into one, which for a convolution also
// unfolds its windows (im2col).

#include "backends/cuda/cublaslt/int8_gemm.hpp"

#include <algorithm>

#include "backends/common/elementwise/boxes.hpp"
#include "backends/cuda/cublaslt/choices.hpp"
#include "backends/cuda/int8/vendor_passes.hpp"
#include "core/checked.hpp"

namespace opweave::cublaslt {
namespace {

using kernels::cuda::kBytesInWord;
constexpr int kX = kernels::cuda::Int8Gemm::left;
constexpr int kWeights = kernels::cuda::Int8Gemm::right;

/// The alignment that an input has when it reaches the plan.
int alignment_in(const Problem& problem, const Plan& plan, int input) {
  return plan.inputs[input].matches(problem.input(input)) ? problem.inputs[input].alignment
                                                          : kMaxAlignment;
}

/// The factor as a matrix in its own memory, if cuBLASLt can read `lines` lines of it without a
/// copy. Each line is a column of the matrix.
std::optional<Matrix> as_it_lies(const cuda::FactorInput& factor, std::int64_t lines,
                                 int alignment) {
  const cuda::FactorLoops& f = factor.loops();
  if (!factor.is_signed() || !factor.has_words() || alignment < kBytesInWord ||
      lines != factor.lines_in_matrix() || !f.open_axes.empty() ||
      std::max({f.matrices.size(), f.lines.size(), f.terms.size()}) > 1) {
    return std::nullopt;
  }
  const Matrix matrix{factor.terms(), lines,
                      f.lines.empty() ? factor.terms() : f.lines[0].strides[0],
                      f.matrices.empty() ? 0 : f.matrices[0].strides[0]};
  if (matrix.leading < matrix.rows || matrix.leading > kLargestSize || matrix.batch_stride < 0)
    return std::nullopt;
  return matrix;
}

struct Arrangement {
  Gemm gemm;
  cuda::IntegerPasses passes;
};

Arrangement arrange(const Problem& problem, Plan& plan) {
  const cuda::IntegerFactors factors(problem, plan);
  const std::int64_t terms = factors[kX].terms();
  const std::int64_t rows = factors[kX].lines_in_matrix();
  // Rounding up adds dummy filters, whose sums nothing reads.
  const std::int64_t filters = round_up(factors[kWeights].lines_in_matrix(), kBytesInWord);
  Gemm gemm{.batch = factors[kX].matrices()};
  if (std::max({gemm.batch, rows, filters}) > kLargestSize) decline("it is too large for cuBLASLt");

  cuda::IntegerPasses::Copies copies;
  const std::int64_t filled = round_up(terms, kMaxAlignment);
  for (const int side : {kX, kWeights}) {
    const std::int64_t lines = side == kX ? rows : filters;
    const int alignment = alignment_in(problem, plan, factors[side].input());
    const std::optional<Matrix> given = as_it_lies(factors[side], lines, alignment);
    if (!given) copies[side] = cuda::ShiftedLayout{lines, filled};
    const Gemm::Slot slot = side == kX ? Gemm::b : Gemm::a;
    gemm.matrices[slot] = given.value_or(Matrix{terms, lines, filled, checked_mul(lines, filled)});
    set_memory(gemm, slot, DType::s8, given ? alignment : kMaxAlignment);
  }
  if (copies[kX] && copies[kWeights])
    gemm.matrices[Gemm::a].rows = gemm.matrices[Gemm::b].rows = filled;
  gemm.matrices[Gemm::a].transposed = true;
  gemm.matrices[Gemm::d] = {filters, rows, filters, filters * rows};
  set_memory(gemm, Gemm::d, DType::i32, kMaxAlignment);
  return {gemm, {problem, plan, factors, copies, filters}};
}

std::vector<std::string> variants_of(const Problem& problem) {
  Plan plan(problem);
  const Gemm gemm = arrange(problem, plan).gemm;
  return variants_for(problem, plan, {&gemm, 1});
}

Plan plan_variant(const Problem& problem, const std::string& variant) {
  Plan plan(problem);
  const Arrangement work = arrange(problem, plan);
  plan.run = [work, choice = choose(problem, plan, {&work.gemm, 1}, variant)](const Arguments& a) {
    const cuda::IntegerPasses& passes = work.passes;
    passes.prepare(a);
    cuda::queue_of(a).part<Handle>().run(
        work.gemm, choice.algorithms[0],
        pointers(passes.values(kWeights, a), passes.values(kX, a), passes.sums().in(a)),
        choice.workspace.in(a), cuda::stream_for(a));
    passes.run_epilogue(a);
  };
  return plan;
}

}  // namespace

void add_integer_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"quantized_conv", "quantized_matmul"})
    kernels.push_back({"cublaslt." + op, op, plan_variant, variants_of, DeviceType::cuda});
}

}  // namespace opweave::cublaslt
