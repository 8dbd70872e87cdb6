#include "backends/cpu/pages.hpp"

#include <sys/mman.h>

#include <exception>
#include <vector>

#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {

void map_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] std::int64_t bytes,
               [[maybe_unused]] int threads) {
#ifdef __linux__
  // MADV_POPULATE_WRITE of Linux 5.14, which older headers lack.
  constexpr int kPopulate = 23;
  // A multiple of any page size.
  constexpr std::int64_t kChunk = 64 << 10;
  const auto skipped = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(data) % kChunk);
  const std::int64_t chunks = (bytes - skipped) / kChunk;
  if (chunks < 4) return;
  kernels::parallel_for(chunks, threads, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    madvise(data + skipped + (begin * kChunk), (end - begin) * kChunk, kPopulate);
  });
#endif
}

void parallel_for_bytes(std::int64_t bytes, int threads,
                        const std::function<void(std::int64_t begin, std::int64_t end)>& work) {
  const int team = kernels::threads_for(bytes / std::int64_t{sizeof(float)}, threads);
  std::vector<std::exception_ptr> errors(team);
  kernels::parallel_for(bytes, team, [&](std::int64_t begin, std::int64_t end, int thread) {
    try {
      work(begin, end);
    } catch (...) {
      errors[thread] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace opweave::cpu
