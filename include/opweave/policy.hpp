#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opweave {

/// The least precise arithmetic that a kernel may use on f32 data.
enum class Precision : std::uint8_t { f32, tf32, bf16 };

std::span<const std::string_view> choices(Precision);

/// The settings of a Context.
struct Policy {
  /// Threads for one call. 0 takes OpenMP's default for the thread that makes the context.
  std::int64_t threads = 0;
  Precision precision = Precision::f32;
  /// Lets a result without a destination stay in a blocked or opaque layout, which DLPack cannot
  /// export.
  bool allow_opaque = false;
  /// Makes a hidden copy or a fall back to the reference an error that gives the reason.
  /// Packing a frozen array is allowed. The choice of kernel does not change.
  bool strict = false;
  /// The most bytes of scratch memory that a call may use. A call that needs more fails.
  std::optional<std::int64_t> scratch_limit = {};
  /// If not empty, only these kernels run. An entry is a kernel's name ("onednn.conv"), its
  /// family ("reference") or one of its variants ("onednn.conv/channels_last").
  std::vector<std::string> only = {};
  /// These kernels never run. Entries are as in `only`.
  std::vector<std::string> deny = {};
};

}  // namespace opweave
