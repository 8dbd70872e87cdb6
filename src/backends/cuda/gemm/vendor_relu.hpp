#pragma once

#include <string>

#include "opweave/extend/kernel.hpp"

namespace opweave::cuda {

/// Decides whether a vendor's ReLU may end an epilogue.
///
/// No kernel of opweave loses a NaN, and neither cuDNN nor cuBLASLt promises that of its fast
/// kernels' ReLU. So each variant is tried once on the device itself, with NaN for data. On an
/// H100, some of cuDNN's engines keep it and some do not.
class VendorRelu {
 public:
  /// Whether the epilogue's step at `step` is a ReLU and its last, and a vendor's may do it.
  static bool is_offered(const Problem& problem, std::size_t step);
  /// Whether the variant has failed its trial, and so is not worth offering.
  static bool has_lost_nan(const Problem& problem, const std::string& variant);
  /// Declines unless the variant keeps NaN. `plan` is its finished plan, which is run and waited
  /// for in a stream of its own if the variant is new.
  static void require_nan(const Problem& problem, const Plan& plan, const std::string& variant);
};

}  // namespace opweave::cuda
