#pragma once

#include <vector>

#include "core/driver.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/info.hpp"
#include "opweave/thread_pool.hpp"

/// What the layers above need from the backends. backends/backends.cpp defines it.
namespace opweave {

/// A backend in a plug-in library, such as CUDA's. It lives as long as the process.
class DeviceBackend : public Driver {
 public:
  virtual std::vector<Kernel> kernels() = 0;
  virtual std::shared_ptr<Queue> make_queue(const Stream& stream) = 0;
  virtual int device_count() = 0;
  /// Its devices and its libraries' versions.
  virtual BackendInfo describe() = 0;
  virtual std::string fingerprint(int device) = 0;
};

/// The CPU's kernels. For each operator, an earlier kernel is asked first.
std::vector<Kernel> builtin_kernels();

/// Loads the device's backend on first use, and adds its kernels to the registry. If it cannot be
/// used, the error names the cause.
DeviceBackend& backend_of(Device device);
/// Registers kernels after those that their operators already have. plan/kernel.cpp defines it.
void add_backend_kernels(std::vector<Kernel> kernels);
/// Whether a name in a policy's `only` or `deny` belongs to a family of kernels, such as cuDNN's,
/// whose backend has not been loaded yet.
bool awaits_its_backend(std::string_view name);

/// The hardware and the vendor libraries' versions: all that a stored decision depends on beside
/// its key.
std::string fingerprint(Device device);
/// Whether `stored` is the fingerprint of one of the devices that are present.
bool is_fingerprint_here(std::string_view stored);

/// Pre-faults the pages of new memory that is about to be filled. Taking the page faults one by one
/// would be most of the time that it takes to load a model.
void map_pages(std::byte* data, std::int64_t bytes, int threads);
/// Calls `work(begin, end)` for parts of `bytes` bytes, on as many of `threads` threads as are
/// worth waking. It rethrows what a call throws.
void parallel_for_bytes(std::int64_t bytes, int threads,
                        const std::function<void(std::int64_t begin, std::int64_t end)>& work);

/// The number of threads that a call from this thread uses unless a policy says otherwise.
int default_thread_count();
/// Makes the kernels that this thread calls run on `pool`, or on OpenMP for null. Gives the pool
/// that they ran on before.
ThreadPool* use_thread_pool(ThreadPool* pool);

}  // namespace opweave
