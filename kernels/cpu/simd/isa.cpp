#include "kernels/cpu/simd/isa.hpp"

#include <hwy/targets.h>

#include <mutex>

namespace opweave::kernels {

namespace {

/// Asking Highway resets its choice to the uncapped best for a moment, so it is asked only once.
std::int64_t supported_targets() {
  static const std::int64_t targets = [] {
    const std::int64_t supported = hwy::SupportedTargets();
    hwy::GetChosenTarget().Update(supported);
    return supported;
  }();
  return targets;
}

}  // namespace

void cap_isa(IsaCap cap) {
  static std::once_flag once;
  std::call_once(once, [cap] {
    // A better target has a lower bit. Targets that the host has disabled stay so.
    const std::int64_t best = cap == IsaCap::avx2 ? HWY_AVX2 : HWY_STATIC_TARGET;
    if (cap != IsaCap::none) hwy::DisableTargets((best - 1) | ~hwy::SupportedTargets());
    supported_targets();
  });
}

bool has_matrix_unit() { return (supported_targets() & HWY_AVX3_SPR) != 0; }

bool has_spare_adders() {
#if HWY_ARCH_X86
  return (supported_targets() & HWY_AVX3) != 0 && __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

std::string highway_version() {
  return std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR);
}

std::string_view isa_name() {
  const std::int64_t usable = supported_targets() & HWY_TARGETS;
  return hwy::TargetName(usable & -usable);
}

}  // namespace opweave::kernels
