#include "backends/cpu/sum_to_shape.hpp"

#include "backends/common/unit_axes.hpp"
#include "backends/cpu/maps.hpp"

namespace opweave::cpu {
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
