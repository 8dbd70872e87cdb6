#pragma once

#include <vector>

#include "opweave/extend/kernel.hpp"

/// What the layers above need from the backends. backends/backends.cpp defines it.
namespace opweave {

/// Every backend's kernels. For each operator, an earlier kernel is asked first.
std::vector<Kernel> builtin_kernels();

/// The hardware and the vendor libraries' versions: all that a stored decision depends on beside
/// its key.
const std::string& fingerprint();

/// The number of threads that a call from this thread uses unless a policy says otherwise.
int default_thread_count();

}  // namespace opweave
