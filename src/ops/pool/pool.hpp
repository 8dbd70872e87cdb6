#pragma once

#include "ops/conv/window.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {

/// A pooling operator's kind and window, with its options resolved.
struct Pooling {
  enum class Kind : std::uint8_t { max, average_with_padding, average };

  Kind kind;
  Window window;
  /// The windows follow from `window.input` and `window.output` alone. Global pools are adaptive.
  bool adaptive = false;
};

/// What a pooling operator computes, or the one that a backward operator belongs to. The backward
/// of a max pool has its indices in place of windows, and is described as adaptive.
Pooling pooling_of(const Problem& problem);

Schema avg_pool_options();

/// The error for an index that is neither -1 nor one of an image's `pixels` positions.
template <class Index>
[[noreturn]] void reject_pool_index(std::string_view op, Index index, std::int64_t pixels) {
  fail(ErrorCode::invalid_argument, op, ": indices holds ", index, ", expected -1 to ", pixels - 1);
}

}  // namespace opweave
