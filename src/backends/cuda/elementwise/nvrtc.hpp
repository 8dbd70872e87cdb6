#pragma once

#include <string>

/// The wrapper through which all calls of NVRTC go.
namespace opweave::cuda::nvrtc {

/// Compiles a source that includes only the headers embedded in the library. `architecture` is 90
/// for sm_90. The result is machine code, or PTX for a chip that is newer than NVRTC. A failure is
/// an `internal` error.
std::string compile(const std::string& source, int architecture);

/// A hash of all that decides what `compile` gives, except for NVRTC's version.
std::string key_of(const std::string& source, int architecture);

}  // namespace opweave::cuda::nvrtc
