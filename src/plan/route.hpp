#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opweave/extend/kernel.hpp"

namespace opweave {

/// One way to solve a problem, by name.
struct Candidate {
  const Kernel* kernel = nullptr;
  std::string variant;

  friend bool operator==(const Candidate&, const Candidate&) = default;
};

/// "onednn.conv" or "onednn.conv/channels_last".
std::string to_string(const Candidate& candidate);

/// A candidate's plan with every conversion that a call may need around it. Immutable.
struct Route {
  /// How one output gets from the kernel to the caller.
  struct Delivery {
    /// The layout of the result when the caller gives no destination.
    Descriptor fresh;
    /// Whether the kernel can use the destination, or the fresh result, as it is.
    bool usable = false;
    /// From a temporary to the destination: a copy, or an addition if the output accumulates.
    std::optional<Plan> commit;
  };

  Candidate candidate;
  Plan plan;
  /// For each input, the conversion to the plan's layout if one is needed.
  std::vector<std::optional<Plan>> staging = {};
  std::vector<Delivery> deliveries = {};
  /// If the plan was built anew although the store had it serialized, the reason.
  std::string restore_failure = {};
};

/// The problem as kernels see it: each operand that is certain to be copied is made dense. A kernel
/// that takes any strides would otherwise ask for a copy with the same gaps as the original view,
/// which can be thousands of times larger. Empty if no operand is certain to be copied.
std::optional<Problem> without_gaps(const Problem& problem);

/// Throws an Error if the kernel declines, or if the policy rules its plan out.
Route build_route(const Problem& problem, const Candidate& candidate,
                  const std::shared_ptr<const std::string>& serialized = {});

/// A plan of `copy` that needs no conversions of its own, on `parent`'s device and threads.
Plan plan_conversion(const Problem& parent, const Problem::Input& from, Problem::Result to);

/// Whether another plan might succeed where one threw this. Bad data would fail them all.
inline bool is_plan_failure(const Error& error) {
  return error.code() == ErrorCode::internal || error.code() == ErrorCode::out_of_memory;
}

/// The queue's stream, or the CPU's for none.
inline Stream stream_of(const Queue* queue) { return queue != nullptr ? queue->stream : Stream(); }

/// Runs a plan and zeroes the padding of what it wrote.
void run_plan(const Plan& plan, const Arguments& arguments);
/// Like `run_plan`, for one of a route's conversions.
void run_conversion(const Plan& plan, const void* from, void* to, void* workspace, std::any& state,
                    Queue* queue);

}  // namespace opweave
