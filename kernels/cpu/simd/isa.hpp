#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opweave::kernels {

/// Caps on the instruction set, from the lowest.
enum class IsaCap : std::uint8_t { baseline, avx2, avx_vnni, none };

/// Call this before any kernel is chosen. Only the first call counts, since plans and packed
/// weights depend on the vectors' width.
void cap_isa(IsaCap cap);

/// Whether the processor has a matrix unit such as AMX, which oneDNN uses and our kernels do not.
bool has_matrix_unit();

/// Whether our kernels for AVX2 may use AVX-VNNI's dot products of bytes. Highway has no target for
/// those, so they are written in assembly.
bool has_avx_vnni();

/// Whether our kernels run on 32 registers, and the processor has adders beside its multiply-add
/// units that are as wide and as many. That is so of AMD's with AVX-512.
bool has_spare_adders();

/// A cache line, in bytes and in floats.
inline constexpr std::int64_t kCacheLine = 64;
inline constexpr std::int64_t kFloatsInLine = kCacheLine / sizeof(float);

/// How many floats fit in one core's L2 cache. Kernels size their blocks by it.
std::int64_t l2_floats();

/// The instruction set that our kernels use, in Highway's spelling.
std::string_view isa_name();
std::string highway_version();

}  // namespace opweave::kernels
