#include "kernels/cpu/isa.hpp"

#include <hwy/targets.h>

namespace opweave::kernels {

void cap_isa(IsaCap cap) {
  if (cap == IsaCap::none) return;
  // A better target has a lower bit.
  const std::int64_t best = cap == IsaCap::avx2 ? HWY_AVX2 : HWY_STATIC_TARGET;
  hwy::DisableTargets(best - 1);
}

std::string highway_version() {
  return std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR);
}

std::string_view isa_name() {
  const std::int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(usable & -usable);
}

}  // namespace opweave::kernels
