// Runs the benchmarks, with a heap that is laid out differently in each process.
// Google Benchmark's own `main` does the opposite: it turns address randomization off.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstddef>
#include <random>
#include <vector>

namespace {

/// Gives blocks to hold, between which the heap has holes of random sizes.
///
/// Where arrays start within a page changes a kernel's time by several percent. The system moves
/// the heap only by whole pages, so without this a build has the same luck in every process, and
/// the length of its path is enough to decide that luck.
std::vector<std::vector<std::byte>> scatter_heap() {
  constexpr std::size_t kBlocks = 4096;
  constexpr std::size_t kLargest = 1024;
  std::mt19937 random(std::random_device{}());
  std::uniform_int_distribution<std::size_t> size(1, kLargest);
  std::vector<std::vector<std::byte>> blocks(kBlocks);
  for (auto& block : blocks) block.resize(size(random));
  std::ranges::shuffle(blocks, random);
  blocks.resize(kBlocks / 2);
  return blocks;
}

}  // namespace

int main(int argc, char** argv) {
  const auto held = scatter_heap();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
