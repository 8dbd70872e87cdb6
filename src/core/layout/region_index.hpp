#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

#include "core/layout/overlap.hpp"

namespace opweave {

/// Finds which of many regions may overlap another, without trying each. It keeps its memory from
/// one use to the next.
class RegionIndex {
 public:
  /// Indexes `count` regions. `region_at(i)` gives the one at position `i`.
  template <class RegionAt>
  void assign(std::size_t count, const RegionAt& region_at) {
    spans_.clear();
    // Reserve room for empty regions too. They are often real destinations in the next use, which
    // then need not allocate.
    spans_.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      if (const Region region = region_at(i); region.descriptor != nullptr)
        spans_.push_back(span_of(region, static_cast<int>(i)));
    }
    std::ranges::sort(spans_, {}, &Span::begin);
    std::uintptr_t reach = 0;
    for (Span& span : spans_) span.reach = reach = std::max(reach, span.end);
  }

  /// Calls `visit` with the position of each region whose extent meets that of `region`.
  template <class Visit>
  void for_each_near(Region region, const Visit& visit) const {
    if (region.descriptor == nullptr) return;
    const Span wanted = span_of(region, 0);
    auto span =
        std::make_reverse_iterator(std::ranges::lower_bound(spans_, wanted.end, {}, &Span::begin));
    for (; span != spans_.rend() && span->reach > wanted.begin; ++span) {
      if (span->end > wanted.begin) visit(span->position);
    }
  }

 private:
  struct Span {
    std::uintptr_t begin;
    std::uintptr_t end;
    int position;
    /// The furthest end of this span and those before it.
    std::uintptr_t reach = 0;
  };

  static Span span_of(Region region, int position) {
    const auto handle = reinterpret_cast<std::uintptr_t>(region.data);
    const ByteRange extent = region.descriptor->extent();
    return {handle + extent.begin, handle + extent.end, position};
  }

  std::vector<Span> spans_;
};

}  // namespace opweave
