#include "kernels/cpu/simd/isa.hpp"

#include <hwy/targets.h>
#include <unistd.h>

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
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

std::int64_t best_target() {
  const std::int64_t usable = supported_targets() & HWY_TARGETS;
  return usable & -usable;
}

constinit bool may_use_avx_vnni = true;

}  // namespace

void cap_isa(IsaCap cap) {
  static std::once_flag once;
  std::call_once(once, [cap] {
    // A better target has a lower bit. Targets that the host has disabled stay so.
    const std::int64_t best = cap == IsaCap::baseline ? HWY_STATIC_TARGET : HWY_AVX2;
    may_use_avx_vnni = cap >= IsaCap::avx_vnni;
    if (cap != IsaCap::none) hwy::DisableTargets((best - 1) | ~hwy::SupportedTargets());
    supported_targets();
  });
}

bool has_matrix_unit() { return (supported_targets() & HWY_AVX3_SPR) != 0; }

bool has_avx_vnni() {
#if HWY_ARCH_X86
  static const bool has_it = [] {
    constexpr unsigned kBit = 1U << 4;
    std::array<unsigned, 4> words = {};
    return may_use_avx_vnni && best_target() == HWY_AVX2 &&
           __get_cpuid_count(7, 1, words.data(), &words[1], &words[2], &words[3]) != 0 &&
           (words[0] & kBit) != 0;
  }();
  return has_it;
#else
  return false;
#endif
}

bool has_spare_adders() {
#if HWY_ARCH_X86
  return (supported_targets() & HWY_AVX3) != 0 && __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

std::int64_t l2_floats() {
  // Some systems report 0, and some a cache that several cores share.
  static const std::int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return std::clamp<std::int64_t>(bytes > 0 ? bytes : 1 << 20, 256 << 10, 2 << 20) /
         std::int64_t{sizeof(float)};
}

std::string highway_version() {
  return std::to_string(HWY_MAJOR) + "." + std::to_string(HWY_MINOR);
}

std::string_view isa_name() {
  return has_avx_vnni() ? "AVX2 with AVX-VNNI" : hwy::TargetName(best_target());
}

}  // namespace opweave::kernels
