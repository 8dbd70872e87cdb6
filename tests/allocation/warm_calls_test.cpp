// Counts the heap allocations that our code makes, by replacing operator new. oneDNN allocates a
// little inside each primitive's execution; the call stack tells its allocations from ours.

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"
#include "support/cases.hpp"

namespace {

thread_local bool counting_allocations = false;
thread_local int allocations = 0;

bool called_from_onednn() {
  std::array<void*, 32> frames{};
  const int count = backtrace(frames.data(), frames.size());
  for (int i = 0; i < count; ++i) {
    Dl_info info{};
    if (dladdr(frames[i], &info) != 0 && std::strstr(info.dli_fname, "libdnnl") != nullptr)
      return true;
  }
  return false;
}

void* allocate(std::size_t size, std::size_t alignment) {
  if (std::exchange(counting_allocations, false)) {
    if (!called_from_onednn()) ++allocations;
    counting_allocations = true;
  }
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}

namespace opweave::testing {
namespace {

int allocations_when_warm(const std::function<void()>& body) {
  body();
  allocations = 0;
  counting_allocations = true;
  body();
  counting_allocations = false;
  return allocations;
}

TEST(WarmCalls, TheCounterSeesANewResult) {
  const Array x = iota({4});
  EXPECT_GT(allocations_when_warm([&] { relu(x); }), 0);
}

TEST(WarmCalls, NoneOfTheFourActionsAllocates) {
  const Array a = iota({8, 8});
  const Array b = iota({8, 8});
  const Array transposed = a.transpose();
  const FreshContext context;
  EXPECT_EQ(allocations_when_warm([&] {
              relu(a, into(b));
              relu(a, into(a));
              relu(transposed, into(a));
              relu(a, add_to(a));
            }),
            0);
  EXPECT_EQ(std::tuple(stats().direct, stats().in_place, stats().copy_back, stats().add_back),
            std::tuple(2, 2, 2, 2));
}

TEST(WarmCalls, PackedWeightsAndAnEpilogueDoNotAllocate) {
  const Array x = iota({1, 8, 4, 4});
  const Array weights = freeze(iota({8, 8, 3, 3}));
  const Array y = iota({1, 8, 4, 4});
  const FreshContext context({.only = {"onednn"}});
  EXPECT_EQ(allocations_when_warm(
                [&] { conv(x, weights, {}, {.padding = 1}, into(y), Epilogue().add(x).relu()); }),
            0);
}

TEST(WarmCalls, NoOperatorAllocates) {
  for (const Case& c : all_cases()) {
    if (!c.aliasing && !c.benchmark) continue;
    const Instance instance = c.instance(c.dtypes.front());
    std::vector<Array> results = instance.results();
    std::vector<Output> outputs(results.size());
    std::ranges::transform(results, outputs.begin(), into);
    EXPECT_EQ(allocations_when_warm([&] { invoke(instance.call(outputs), results); }), 0)
        << c.op->name << '/' << c.name;
  }
}

}  // namespace
}  // namespace opweave::testing
