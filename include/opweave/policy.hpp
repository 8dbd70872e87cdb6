#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/device.hpp"

#pragma GCC visibility push(default)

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
  /// Makes a hidden copy or a fallback to the reference kernels an error that gives the reason.
  /// Packing a frozen array is allowed. The choice of kernel does not change.
  bool strict = false;
  /// The most bytes of scratch memory that a call may use. A plan that needs more is passed over
  /// for the next candidate.
  std::optional<std::int64_t> scratch_limit = {};
  /// If not empty, only these kernels run. An entry is a kernel's name ("onednn.conv"), its
  /// family ("reference") or one of its variants ("onednn.conv/channels_last").
  std::vector<std::string> only = {};
  /// These kernels never run. Entries are as in `only`.
  std::vector<std::string> deny = {};
  /// Kernels that need more bytes of workspace than this do not run.
  std::optional<std::int64_t> workspace_limit = {};
  /// The same bits on every run with the same machine, libraries and policy. The choice of kernel
  /// then depends on nothing that can vary: there is no tuning, and lack of memory is an error.
  bool deterministic = false;
  /// Times the candidates for each new problem, instead of choosing by heuristic.
  bool tune = false;
  /// Seconds after which the tuning of one problem starts no further trials.
  double tune_budget = 0.5;
  /// The folder that keeps tuned decisions. If not given, OPWEAVE_CACHE_DIR; if empty, none.
  std::optional<std::string> cache_dir = {};
  /// The most bytes that the folder's entries take.
  std::int64_t cache_limit = std::int64_t{256} << 20;
  /// Also computes each call with the reference, and throws if they differ. OPWEAVE_VERIFY=1 sets
  /// it for every context.
  bool verify = false;
  /// Where an operator without operands, such as `fill`, makes its result. Every other call runs
  /// where its operands are.
  Device device = {};
  /// Allows Winograd's transforms and inner product, which are faster and round a little more.
  bool winograd = true;
  /// The most bytes that one convolution's weights may take after that transform, which makes them
  /// up to four times as large.
  std::optional<std::int64_t> winograd_limit = {};
  /// Lets every `lowbit_linear` quantize its input to int8, whatever its own options say.
  bool int8_activations = false;
  /// With 4 or 8, an engine quantizes the constant weights of its linear layers to so many bits, as
  /// `lowbit_quantize` does. 0 leaves them as they are. Eager calls ignore it.
  std::int64_t weight_bits = 0;
  /// The `group_size` for `weight_bits`.
  std::int64_t weight_group_size = 32;
  /// An engine refuses a graph, or a call's shapes, beyond these three limits. Eager calls ignore
  /// them. This one is the most bytes for a call's intermediate values, results and constants.
  std::int64_t memory_limit = std::int64_t{1} << 40;
  /// The most operations in one call of an engine. A step counts its floating-point operations or
  /// the elements that it reads and writes, whichever are more.
  double operation_limit = 1e18;
  /// The most times that one call of an engine runs a subgraph, such as the body of a loop.
  std::int64_t trip_limit = 10'000'000;
};

}  // namespace opweave

#pragma GCC visibility pop
