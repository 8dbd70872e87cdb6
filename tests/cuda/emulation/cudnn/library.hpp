#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "core/system/environment.hpp"

/// The real cuDNN, planning for an H100 that is not there. The linker sends the backend's calls
/// through here, which records each descriptor, and runs a plan on the host from those records.
namespace opweave::emulation {

/// What tests may set and read. OPWEAVE_EMULATED_CUDNN replaces the library's version.
struct Cudnn {
  struct Run {
    const void* plan;
    const void* handle;
    cudaStream_t stream;
    std::int64_t engine;
  };

  /// Whether engines that are compiled at run time really are, which takes up to seconds. If they
  /// are not, or the driver does not load their code, a plan for one holds only its record.
  bool compiles = environment("OPWEAVE_EMULATION_COMPILES").has_value();
  /// Whether a ReLU does as it is asked about NaN, which cuDNN promises of few engines.
  bool relu_keeps_nan = true;
  /// What building a plan ends with, unless it is success.
  int build_status = 0;
  /// Called as a plan is launched. It gives the time that the run takes.
  std::function<double(const Run&)> on_run;

  /// The times that a heuristic was asked.
  std::int64_t queries = 0;
  /// Plans built from an engine, and loaded from bytes.
  std::int64_t built = 0;
  std::int64_t loaded = 0;
  /// Those of the loaded plans that hold only a record.
  std::int64_t loaded_hollow = 0;
  /// Those that exist now.
  std::int64_t plans = 0;
  std::int64_t handles = 0;
  /// The cudnnBackendNumericalNote_t values of the last plan that was built.
  std::vector<int> notes;
};

Cudnn& cudnn();

}  // namespace opweave::emulation
