// The indexes that keep large graphs from taking quadratic time, against brute force.

#include <random>
#include <set>

#include "core/layout/region_index.hpp"
#include "graph/lower/occupancy.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(Occupancy, GivesTheBytesOfEveryBufferThatIsAliveAtOneOfTheSteps) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  for (int steps = 1; steps < 20; ++steps) {
    graph::Occupancy occupancy(steps);
    std::vector<std::set<std::int64_t>> at_step(steps);
    for (int buffer = 0; buffer < 30; ++buffer) {
      const int first = below(steps);
      const int last = first + below(steps - first);
      const std::int64_t begin = below(200);
      const ByteRange bytes{begin, begin + 1 + below(8)};
      std::set<std::int64_t> expected;
      std::set<std::int64_t> found;
      for (const ByteRange& range : occupancy.taken(first, last)) {
        for (std::int64_t byte = range.begin; byte < range.end; ++byte) found.insert(byte);
      }
      for (int step = first; step <= last; ++step) {
        expected.insert(at_step[step].begin(), at_step[step].end());
        for (std::int64_t byte = bytes.begin; byte < bytes.end; ++byte) at_step[step].insert(byte);
      }
      ASSERT_EQ(found, expected);
      occupancy.take(first, last, bytes);
    }
  }
}

TEST(RegionIndex, VisitsJustTheRegionsWhoseExtentsMeet) {
  const Array whole = iota({12});
  std::vector<Array> slices;
  for (std::int64_t start = 0; start < 12; ++start) {
    for (const std::int64_t length : {1, 5}) {
      slices.push_back(
          whole.slice(0, {start, start + length}).slice(0, {.step = start % 2 == 0 ? 1 : -1}));
    }
  }
  const auto region_at = [&](std::size_t i) {
    return Region{slices[i].data(), &slices[i].descriptor()};
  };
  RegionIndex index;
  index.assign(slices.size(), region_at);
  for (std::size_t i = 0; i < slices.size(); ++i) {
    std::set<int> expected;
    std::set<int> found;
    for (int j = 0; j < std::ssize(slices); ++j) {
      if (overlap(region_at(i), region_at(j), kThoroughSearch) == Overlap::yes) expected.insert(j);
    }
    index.for_each_near(region_at(i), [&](int j) { found.insert(j); });
    EXPECT_EQ(found, expected);
  }
}

}  // namespace
}  // namespace opweave::testing
