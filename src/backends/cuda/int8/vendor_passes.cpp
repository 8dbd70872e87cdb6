#include "backends/cuda/int8/vendor_passes.hpp"

#include <limits>

#include "core/checked.hpp"

namespace opweave::cuda {
namespace {

/// With more terms, an i32 sum may overflow, and tensor cores may saturate where the reference
/// wraps around.
constexpr std::int64_t kMostTerms = std::numeric_limits<std::int32_t>::max() / (128 * 128);
/// If the passes need more workspace than this, our own kernel is the better guess: it needs no
/// workspace.
constexpr std::int64_t kMostWorkspace = std::int64_t{1} << 30;

std::int64_t bytes_of(const FactorInput& factor, std::int64_t lines, std::int64_t each) {
  return checked_mul(checked_mul(factor.matrices(), lines), each);
}

}  // namespace

LinesPass::LinesPass(Plan& plan, FactorInput factor, std::optional<ShiftedLayout> copy, bool sums)
    : factor_(std::move(factor)),
      layout_(copy.value_or(ShiftedLayout{})),
      copy_(plan, bytes_of(factor_, layout_.lines, layout_.leading)),
      sums_(plan, sums ? bytes_of(factor_, factor_.lines_in_matrix(), size_of(DType::i32)) : 0) {}

void LinesPass::run(const Arguments& a) const {
  if (copy_.size() == 0 && sums_.size() == 0) return;
  shift_lines(factor_.in(a),
              {copy_.in<std::int8_t>(a), layout_.leading, layout_.lines * layout_.leading,
               sums_.in<std::int32_t>(a)},
              stream_for(a));
}

const void* LinesPass::values(const Arguments& a) const {
  return copy_.size() > 0 ? copy_.in(a) : a.inputs[factor_.input()];
}

IntegerPasses::IntegerPasses(const Problem& problem, Plan& plan, const IntegerFactors& factors,
                             const Copies& copies, std::int64_t leading)
    : factors_(factors),
      result_(problem, plan),
      passes_{LinesPass(plan, factors[0], copies[0], factors[1].is_off_center()),
              LinesPass(plan, factors[1], copies[1], factors[0].is_off_center())},
      leading_(leading),
      sums_(plan, bytes_of(factors[0], factors[0].lines_in_matrix(),
                           checked_mul(leading, size_of(DType::i32)))) {
  if (factors[0].terms() == 0) decline("the sums are empty");
  if (factors[0].terms() > kMostTerms)
    decline("its sums of more than ", kMostTerms, " terms may saturate");
  if (factors[1].lines_in_matrix() < kernels::cuda::Int8Gemm::kLeastTiledColumns)
    decline("its matrices have too few filters");
  if (plan.workspace > kMostWorkspace)
    decline("it would need ", plan.workspace, " bytes of workspace");
  plan.footprint += sizeof *this;
}

void IntegerPasses::prepare(const Arguments& a) const {
  for (const LinesPass& pass : passes_) pass.run(a);
}

void IntegerPasses::run_epilogue(const Arguments& a) const {
  kernels::cuda::run_epilogue(
      factors_.in(a),
      {sums_.in<std::int32_t>(a), leading_, {passes_[0].sums(a), passes_[1].sums(a)}},
      result_.in(a), stream_for(a));
  result_.complete(a);
}

}  // namespace opweave::cuda
