#pragma once

#include <functional>
#include <string>

#include "kernels/cuda/elementwise/map.hpp"

/// The compiled programs of the process.
///
/// A module is never unloaded. Queued launches and any CUDA graph may still need it, and only a
/// wait for the whole device would tell, which spoils other threads' captures. The table is bounded
/// by taking no more modules once it is full.
namespace opweave::cuda {

struct Module {
  /// From nvrtc::key_of.
  std::string key;
  /// What NVRTC gave.
  std::string image;
  kernels::cuda::CompiledTape kernels = {};
};

/// The module with this key, ready to launch on the device. If the process has none, it is loaded
/// from what `make_image` gives. Null if the table is full. A failure to load is an `internal`
/// error, or `out_of_memory`.
const Module* find_or_load_module(const std::string& key, int device,
                                  const std::function<std::string()>& make_image);

}  // namespace opweave::cuda
