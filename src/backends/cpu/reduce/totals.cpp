#include "backends/cpu/reduce/totals.hpp"

#include "backends/common/layouts.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/planning.hpp"

namespace opweave::cpu {
namespace {

Descriptor totals_of(const Descriptor& x, const Shape& kept) {
  const kernels::Element total = kernels::Reduce::total_element(element_of(x.dtype()));
  return x.strided_like(total == kernels::Element::i64 ? DType::i64 : DType::f64, kept);
}

std::vector<kernels::LoopNest> nests_of(kernels::Reducer reducer, const Descriptor& x,
                                        const Descriptor& totals) {
  if (x.is_opaque()) decline("it cannot address ", x);
  std::vector<MapOperand> operands = {{x}, {totals}};
  if (reducer == kernels::Reducer::first_match) {
    // This operand has no memory. Its byte offsets number the reduced positions in row-major order.
    Shape reduced = x.shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (totals.shape()[axis] != 1) reduced[axis] = 1;
    }
    operands.push_back({Descriptor(DType::u8, reduced)});
  }
  return make_nests(x.shape(), operands);
}

}  // namespace

Totals::Totals(kernels::Reducer reducer, const Descriptor& x, const Shape& kept, int threads)
    : Totals(reducer, x, totals_of(x, kept), threads) {}

Totals::Totals(kernels::Reducer reducer, const Descriptor& x, Descriptor totals, int threads)
    : Reduce(reducer, element_of(x.dtype()), totals.size(), nests_of(reducer, x, totals), threads),
      descriptor_(std::move(totals)) {}

namespace {

std::optional<Totals> sums_of(const Descriptor& from, Shape kept, int threads) {
  while (kept.size() < from.rank()) kept.insert(0, 1);
  if (kept == from.shape()) return std::nullopt;
  return Totals(kernels::Reducer::sum, from, kept, threads);
}

}  // namespace

SumToShape::SumToShape(const Descriptor& from, const Descriptor& to, bool accumulate, int threads)
    : sums_(sums_of(from, to.shape(), threads)),
      store_(make_copy(with_unit_axes(sums_ ? sums_->descriptor() : from, to.shape()),
                       {to, accumulate}, threads)) {}

void SumToShape::run(const void* from, void* to, void* workspace) const {
  if (sums_) sums_->run(from, workspace);
  store_.run(pointers(to, sums_ ? workspace : from));
}

}  // namespace opweave::cpu
