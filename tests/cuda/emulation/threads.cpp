// Blocks run one after another, and a block's threads take turns as fibers: each runs until it
// returns or has to wait. So nothing is ordered by luck, and a missing barrier gives a wrong
// answer. Every other launch runs its blocks and threads backwards, to show one missing in either
// direction.

#include "cuda/emulation/threads.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cuda/emulation/fiber.hpp"
#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/streams.hpp"

namespace opweave::emulation {

// NOLINTBEGIN(readability-identifier-naming)
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMostThreads = 1024;

struct Waiter {
  Fiber* fiber;
  unsigned thread;
};

struct Warp {
  std::vector<Waiter> waiting;
  /// Two sets, because a lane may bring its next value before the others have read this one.
  std::array<std::array<std::uint64_t, kWarp>, 2> values = {};
  unsigned round = 0;
};

class Scheduler {
 public:
  static Scheduler& get() {
    static auto* const scheduler = new Scheduler;
    return *scheduler;
  }

  void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body) {
    body_ = &body;
    backwards_ = !backwards_;
    gridDim = dim3(blocks);
    blockDim = dim3(threads);
    for (unsigned block = 0; block < blocks; ++block) {
      blockIdx = {backwards_ ? blocks - 1 - block : block, 0, 0};
      run_block();
    }
  }

  void meet_block() {
    at_barrier_.push_back({current_, threadIdx.x});
    current_->yield();
  }

  std::uint64_t exchange(std::uint64_t value, int lane) {
    Warp& warp = warps_[threadIdx.x / kWarp];
    auto& values = warp.values[warp.round % 2];
    values[threadIdx.x % kWarp] = value;
    warp.waiting.push_back({current_, threadIdx.x});
    if (warp.waiting.size() == kWarp) {
      ++warp.round;
      wake(warp.waiting);
    }
    current_->yield();
    return values[lane];
  }

 private:
  /// A fiber takes new threads until one has to wait, so a kernel without barriers needs only one.
  static void work(Fiber& fiber) {
    for (Scheduler& s = get();; fiber.yield()) {
      while (s.started_ < blockDim.x) {
        const unsigned turn = s.started_++;
        threadIdx = {s.backwards_ ? blockDim.x - 1 - turn : turn, 0, 0};
        (*s.body_)();
      }
      s.idle_.push_back(&fiber);
    }
  }

  void wake(std::vector<Waiter>& waiters) {
    ready_.insert(ready_.end(), waiters.rbegin(), waiters.rend());
    waiters.clear();
  }

  /// A warp that can go on does so before any other starts.
  void run_block() {
    started_ = 0;
    while (started_ < blockDim.x || !ready_.empty() || !at_barrier_.empty()) {
      if (!ready_.empty()) {
        current_ = ready_.back().fiber;
        threadIdx.x = ready_.back().thread;
        ready_.pop_back();
      } else if (started_ < blockDim.x) {
        if (idle_.empty()) idle_.push_back(new Fiber(work));
        current_ = idle_.back();
        idle_.pop_back();
      } else {
        require_no_shuffle_waits();
        wake(at_barrier_);
        continue;
      }
      current_->resume();
    }
    require_no_shuffle_waits();
  }

  void require_no_shuffle_waits() const {
    for (const Warp& warp : warps_) require(warp.waiting.empty(), "only part of a warp shuffles");
  }

  const std::function<void()>* body_ = nullptr;
  bool backwards_ = false;
  unsigned started_ = 0;
  Fiber* current_ = nullptr;
  std::vector<Fiber*> idle_;
  /// The next one last.
  std::vector<Waiter> ready_;
  std::vector<Waiter> at_barrier_;
  std::array<Warp, kMostThreads / kWarp> warps_;
};

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  require(grid.y * grid.z * block.y * block.z == 1 && config.dynamicSmemBytes == 0,
          "a launch is not a line of blocks with static shared memory");
  if (grid.x == 0 || block.x == 0 || block.x > kMostThreads) return cudaErrorInvalidConfiguration;
  ++machine().launches;
  if (machine().dry) return enqueue(config.stream, [] {});
  return enqueue(config.stream, [grid, block, thread = std::move(thread)] {
    Scheduler::get().run_grid(grid.x, block.x, thread);
  });
}

void meet_block() { Scheduler::get().meet_block(); }

std::uint64_t exchange_in_warp(std::uint64_t value, int lane) {
  return Scheduler::get().exchange(value, lane);
}

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "emulated CUDA: %s\n", otherwise);
  std::abort();
}

}  // namespace opweave::emulation
