#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// What a call would do under the current context.
struct Explanation {
  /// A kernel that was passed over, and why.
  struct Rejection {
    std::string kernel;
    std::string reason;
  };
  struct Timing {
    std::string kernel;
    double seconds = 0;
  };
  /// An input that is converted to the layout and dtype that the kernel needs.
  struct Conversion {
    std::string operand;
    Descriptor from;
    Descriptor to;
    bool kept = false;  ///< Packed once and reused, as opposed to converted on every call.
  };
  /// How an output reaches its destination, and why.
  struct Delivery {
    std::string operand;
    Action action = Action::nothing;
    std::string reason;
  };

  std::string problem;
  std::string kernel;  ///< Empty if there is nothing to compute.
  std::string detail;  ///< The kernel's own description, such as oneDNN's implementation.
  std::vector<Rejection> rejections;
  /// What tuning measured, conversions included. Empty if the kernel was chosen by heuristic.
  std::vector<Timing> timings;
  std::vector<Conversion> conversions;
  std::vector<Delivery> outputs;
  std::int64_t workspace = 0;  ///< Bytes that the kernel needs.
  std::int64_t scratch = 0;    ///< Bytes for the workspace and all temporaries.
  double flops = 0;
};

/// Explains the first operator that `body` calls, and leaves `body` at that point. The call is
/// checked and planned, but no array is written:
///
///     std::cout << to_string(explain([&] { conv(x, w, {}, {.padding = 1}, into(y)); }));
Explanation explain(const std::function<void()>& body);

/// The explanation as a few human-readable lines.
std::string to_string(const Explanation& explanation);

}  // namespace opweave

#pragma GCC visibility pop
