#include "graph/lower/occupancy.hpp"

#include <algorithm>

namespace opweave::graph {
namespace {

void merge_into(std::vector<ByteRange>& ranges, ByteRange added) {
  const auto from = std::ranges::lower_bound(ranges, added.begin, {}, &ByteRange::end);
  const auto to = std::ranges::upper_bound(ranges, added.end, {}, &ByteRange::begin);
  if (from != to) added = {std::min(added.begin, from->begin), std::max(added.end, (to - 1)->end)};
  ranges.insert(ranges.erase(from, to), added);
}

/// Visits the fewest nodes of a segment tree that exactly cover the leaves [left, right).
template <class Visit>
void for_each_part(std::size_t left, std::size_t right, const Visit& visit) {
  for (; left < right; left /= 2, right /= 2) {
    if (left % 2 == 1) visit(left++);
    if (right % 2 == 1) visit(--right);
  }
}

}  // namespace

void Occupancy::take(int first, int last, ByteRange bytes) {
  for_each_part(steps_ + first, steps_ + last + 1,
                [&](std::size_t node) { merge_into(spanning_[node], bytes); });
  for (std::size_t node = steps_ + first; node > 0; node /= 2) merge_into(starting_[node], bytes);
}

// A buffer whose lifetime overlaps these steps is alive at the first, or starts at a later one.
std::vector<ByteRange> Occupancy::taken(int first, int last) const {
  Ranges all;
  const auto add = [&](const Ranges& more) { all.insert(all.end(), more.begin(), more.end()); };
  for (std::size_t node = steps_ + first; node > 0; node /= 2) add(spanning_[node]);
  for_each_part(steps_ + first + 1, steps_ + last + 1,
                [&](std::size_t node) { add(starting_[node]); });
  std::ranges::sort(all, {}, &ByteRange::begin);
  return all;
}

}  // namespace opweave::graph
