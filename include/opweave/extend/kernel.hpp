#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "opweave/extend/problem.hpp"
#include "opweave/extend/text.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// A context's state for one device: its stream, and the vendor libraries' handles that the backend
/// keeps for it.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Throws, once, if finished work met bad data, such as an out-of-range index, that its call
  /// could not report because it did not wait for the device.
  virtual void report_bad_data() = 0;

  Stream stream;
};

/// What a plan gets when it runs: data handles in the layouts that it asked for, null where an
/// operand is absent or skipped. No output overlaps an input unless the plan allowed that.
struct Arguments {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  /// Plan::workspace bytes of uninitialized memory, aligned to kStorageAlignment.
  void* workspace;
  /// The call's options, run-time fields included.
  OptionsView options;
  /// Empty at first, and kept by the context between runs: the place for mutable vendor objects.
  std::any& state;
  /// Null on the CPU. Otherwise the device is current, and all work goes into the queue's stream.
  Queue* queue = nullptr;

  template <class T>
  const T* input(int i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T>
  T* output(int i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
};

/// How one kernel solves one Problem. It is immutable once built, holds no array's data and may
/// run on many threads at once.
///
/// Its descriptors may differ from the problem's in layout and dtype. The dispatcher converts
/// inputs, delivers outputs and zeroes the padding of blocked outputs.
struct Plan {
  struct Result {
    Descriptor descriptor = {};  ///< Empty if the output is skipped.
    /// The kernel adds to what the output holds. Only for an output that requests it.
    bool accumulates = false;
    /// The inputs that this output may overwrite in place, if they have the same data handle and
    /// layout.
    std::vector<int> may_overwrite = {};
  };

  /// A plan that takes every input as it is and writes each output in its destination's layout,
  /// or row-major. Kernels start from it and change what they need.
  explicit Plan(const Problem& problem);

  std::vector<Descriptor> inputs;
  std::vector<Result> outputs;
  std::int64_t workspace = 0;
  /// The plan accepts data handles that are not multiples of the element size.
  bool takes_misaligned = false;
  /// The plan gives the same bits on every run.
  bool deterministic = true;
  /// The least precise arithmetic that the plan uses on f32 data.
  Precision precision = Precision::f32;
  /// About how many bytes the plan keeps alive, if more than a few thousand. The cache's limit
  /// counts them.
  std::int64_t footprint = 0;
  /// A description of the plan, for `explain`.
  std::string detail;
  /// The vendor's own form of a plan that is slow to build. The store keeps it for
  /// `Kernel::restore`.
  std::shared_ptr<const std::string> serialized;
  /// Runs the kernel. On the CPU it throws for bad data, such as an index, before it writes.
  /// After an error with the code `internal` or `out_of_memory`, or any other exception, the
  /// dispatcher falls back to the next candidate kernel.
  std::function<void(const Arguments&)> run;
  /// The factor by which the results' rounding error may exceed that of a plain sum. Winograd's
  /// convolution, for example, adds up larger terms that cancel. The tolerance of verify mode and
  /// tuning allows for this factor.
  double error_growth = 1;
  /// The plan rounds to the data's half type on the way, where eager PyTorch does too: a matmul or
  /// a convolution before its epilogue, or attention's weights. The tolerance allows for that.
  bool rounds_to_half = false;
};

/// One implementation of one operator.
struct Kernel {
  /// A name of the form "family.what", such as "onednn.conv", that is unique for the operator. A
  /// kernel whose variants change meaning takes a new name.
  std::string name;
  std::string op;
  /// Builds the plan for a variant, or calls `decline`.
  std::function<Plan(const Problem&, const std::string& variant)> plan;
  /// The variants worth trying, the best guess first. If unset there is one, named "".
  std::function<std::vector<std::string>(const Problem&)> variants = {};
  DeviceType device = DeviceType::cpu;
  /// The kernel is a last resort: running it counts as a fallback.
  bool is_reference = false;
  /// Builds what `plan` would, from an earlier plan's serialized form. If it throws, `plan` runs.
  std::function<Plan(const Problem&, const std::string& variant,
                     const std::shared_ptr<const std::string>& serialized)>
      restore = {};
  /// The kernel needs all its threads at once, as a team. Without `Problem::has_team`, it is
  /// planned for one thread.
  bool needs_team = false;
  /// The kernel declines all but small problems. An engine does not give it weights that larger
  /// shapes will read too, since the next kernel would have to pack them again.
  bool only_small = false;
  /// For a kernel whose variants are slow to list, because a vendor's heuristic is asked: gives one
  /// good variant quickly, or calls `decline` if there is none at all. The kernel is then asked
  /// only when its turn comes, and for `variants` only if that one fails or for tuning.
  std::function<std::string(const Problem&)> best_guess = {};
  /// The kernel takes half inputs beside a result that its destination has widened to f32. Any
  /// other kernel is shown such a problem all in f32, and the dispatcher converts the operands.
  bool widens = false;
};

/// Throws out of a kernel's planning function to say that the kernel does not take the problem.
/// `explain` shows the reason.
template <class... Parts>
[[noreturn]] void decline(const Parts&... reason) {
  fail(ErrorCode::unsupported, reason...);
}

/// A dense descriptor for an output in the axis order of `model`, which has the output's rank. It
/// is blocked only if `model` is blocked and the output is allowed to be.
Descriptor result_like(const Problem& problem, int output, const Descriptor& model);

/// Adds a kernel ahead of those that its operator has, for the rest of the process, and clears the
/// plan cache.
void register_kernel(Kernel kernel);

/// An operator's kernels, in the order in which they are asked. A GPU's kernels appear once the GPU
/// has been used.
std::vector<const Kernel*> kernels_of(std::string_view op);

}  // namespace opweave

#pragma GCC visibility pop
