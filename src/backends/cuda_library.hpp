#pragma once

#include <string>

#include "plan/backends.hpp"

namespace opweave {

/// libopweave_cuda, which lies beside this library. Only a process that asks for a GPU opens it.
struct CudaLibrary {
  /// The first call looks for it, and the outcome stands.
  static const CudaLibrary& load();
  static bool is_loaded();

  /// Null if it cannot be used.
  DeviceBackend* backend = nullptr;
  std::string why_absent = {};
};

}  // namespace opweave
