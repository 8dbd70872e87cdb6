#pragma once

#include <string>

#include "opweave/extend/kernel.hpp"

namespace opweave::cuda {

/// Decides whether a vendor's ReLU may end an epilogue.
///
/// No kernel of opweave loses a NaN, and neither cuDNN nor cuBLASLt promises that of its fast
/// kernels' ReLU. So each variant is tried once on the device itself, with NaN for data. After one
/// has failed, that vendor's ReLU is no longer offered on that device.
class VendorRelu {
 public:
  static VendorRelu& of_cudnn();
  static VendorRelu& of_cublaslt();

  /// Whether the epilogue's step at `step` is a ReLU and its last, and the vendor's may do it.
  bool is_offered(const Problem& problem, std::size_t step);
  /// Declines unless the variant keeps NaN. `plan` is its finished plan, which is run and waited
  /// for in a stream of its own if the variant is new.
  void require_nan(const Problem& problem, const Plan& plan, const std::string& variant);

 private:
  struct Findings;

  VendorRelu();

  Findings* findings_;
};

}  // namespace opweave::cuda
