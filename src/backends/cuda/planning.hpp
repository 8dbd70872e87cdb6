#pragma once

#include "backends/common/layouts.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/cuda/device/queue.hpp"
#include "kernels/common/loops.hpp"

/// What the CUDA kernels' planning functions share.
namespace opweave::cuda {

/// The kernel "cuda.<op>".
Kernel own_kernel(const std::string& op, Planner planner);

/// Declines unless each floating input and result is f32, f16 or bf16.
void decline_f64(const Problem& problem);

/// The number of the device's multiprocessors, which says how many blocks fill it.
int multiprocessors(const Problem& problem);

inline cudaStream_t stream_for(const Arguments& arguments) { return handle_of(arguments.queue); }

/// A part of a plan's workspace, aligned as the vendor libraries want it.
class WorkspacePart {
 public:
  static constexpr std::int64_t kAlignment = 256;

  WorkspacePart() = default;
  /// Grows the plan's workspace by this part.
  WorkspacePart(Plan& plan, std::int64_t bytes);

  std::int64_t size() const { return bytes_; }
  /// Null if the part is empty.
  template <class T = void>
  T* in(const Arguments& arguments) const {
    return static_cast<T*>(address(arguments.workspace));
  }

 private:
  void* address(void* workspace) const;

  std::int64_t offset_ = 0;
  std::int64_t bytes_ = 0;
};

using kernels::joined;

}  // namespace opweave::cuda
