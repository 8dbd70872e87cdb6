// Two arrays share a byte exactly when some sum of their strides, each taken a bounded number of
// times, equals the distance between them. That is a bounded knapsack problem, hard in general, but
// taking the largest stride first leaves only one or two choices at each level for real layouts.

#include "core/layout/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "core/checked.hpp"

namespace opweave {
namespace {

/// A positive stride that may be taken from 0 to `most` times.
struct Term {
  std::int64_t stride;
  std::int64_t most;
};

class Knapsack {
 public:
  explicit Knapsack(std::int64_t budget) : budget_(budget) {}

  void add(Term term) {
    if (term.stride == 0 || term.most == 0) return;
    int at = 0;
    while (at < size_ && terms_[at].stride > term.stride) ++at;
    if (at < size_ && terms_[at].stride == term.stride) {
      terms_[at].most += term.most;
      return;
    }
    for (int i = size_++; i > at; --i) terms_[i] = terms_[i - 1];
    terms_[at] = term;
  }

  Overlap reaches(std::int64_t target) {
    reach_[size_] = divisor_[size_] = 0;
    for (int i = size_ - 1; i >= 0; --i) {
      reach_[i] = reach_[i + 1] + (terms_[i].stride * terms_[i].most);
      divisor_[i] = std::gcd(divisor_[i + 1], terms_[i].stride);
    }
    return search(0, target);
  }

 private:
  Overlap search(int level, std::int64_t target) {
    if (target == 0) return Overlap::yes;
    if (target < 0 || target > reach_[level] || target % divisor_[level] != 0) return Overlap::no;
    const auto [stride, most] = terms_[level];
    const std::int64_t least =
        ceil_div(std::max<std::int64_t>(target - reach_[level + 1], 0), stride);
    for (std::int64_t taken = std::min(most, target / stride); taken >= least; --taken) {
      if (--budget_ < 0) return Overlap::maybe;
      const Overlap rest = search(level + 1, target - (taken * stride));
      if (rest != Overlap::no) return rest;
    }
    return Overlap::no;
  }

  static constexpr int kMaxTerms = (2 * kMaxRank) + 1;
  std::array<Term, kMaxTerms> terms_{};
  std::array<std::int64_t, kMaxTerms + 1> reach_{};
  std::array<std::int64_t, kMaxTerms + 1> divisor_{};
  int size_ = 0;
  std::int64_t budget_;
};

/// The term for one axis, with its stride in elements. A blocked axis steps by whole blocks.
Term axis_term(const Descriptor& d, int axis) {
  const std::int64_t block = axis == d.block().axis ? d.block().size : 1;
  return {std::abs(d.strides()[axis]), ceil_div(d.shape()[axis], block) - 1};
}

/// Adds terms whose sums are the offsets of the array's bytes from the start of its extent.
void add_bytes(Knapsack& knapsack, const Descriptor& d) {
  if (d.is_opaque()) return knapsack.add({1, d.extent().size() - 1});
  const std::int64_t item = size_of(d.dtype());
  knapsack.add({1, (d.block().size * item) - 1});
  for (int axis = 0; axis < d.rank(); ++axis) {
    const Term term = axis_term(d, axis);
    knapsack.add({term.stride * item, term.most});
  }
}

}  // namespace

[[gnu::hot]] Overlap overlap(Region a, Region b, std::int64_t budget) {
  if (a.descriptor == nullptr || b.descriptor == nullptr) return Overlap::no;
  const ByteRange first = a.descriptor->extent();
  const ByteRange second = b.descriptor->extent();
  const auto distance = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(b.data) -
                                                  reinterpret_cast<std::uintptr_t>(a.data));
  if (first.size() == 0 || second.size() == 0 || distance >= first.end - second.begin ||
      distance <= first.begin - second.end) {
    return Overlap::no;
  }
  if (distance == 0) return Overlap::yes;
  // Walk up from a's first byte and down from b's last: they meet if the steps add up to the gap.
  Knapsack knapsack(budget);
  add_bytes(knapsack, *a.descriptor);
  add_bytes(knapsack, *b.descriptor);
  return knapsack.reaches(distance + second.end - 1 - first.begin);
}

Overlap self_overlap(const Descriptor& d) {
  if (d.is_opaque() || d.size() == 0) return Overlap::no;
  // Two different indices first differ on some axis, by at least one step. The later axes may
  // differ in either direction, which doubles their range.
  Overlap result = Overlap::no;
  for (int axis = 0; axis < d.rank(); ++axis) {
    const Term leading = axis_term(d, axis);
    if (leading.most == 0) continue;
    Knapsack knapsack(kThoroughSearch);
    knapsack.add({leading.stride, leading.most - 1});
    std::int64_t target = -leading.stride;
    const auto add_both_ways = [&](Term term) {
      knapsack.add({term.stride, 2 * term.most});
      target += term.stride * term.most;
    };
    add_both_ways({1, d.block().size - 1});
    for (int later = axis + 1; later < d.rank(); ++later) add_both_ways(axis_term(d, later));
    result = std::max(result, knapsack.reaches(target));
  }
  return result;
}

}  // namespace opweave
