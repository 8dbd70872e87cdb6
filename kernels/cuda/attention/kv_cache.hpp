#pragma once

#include <cstddef>

#include "kernels/common/recurrent.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// What `cached_attention` writes before it attends.
namespace opweave::kernels::cuda {

/// Floats of [batch, heads, positions, size]. A rotary table has only the last two axes.
struct HeadArray {
  /// Null for a table that is absent.
  std::byte* data = nullptr;
  Element element = Element::f32;
  /// In bytes.
  std::int64_t strides[4] = {};
};

struct TokenWrite {
  HeadArray from;
  HeadArray to;
  Divisor shape[4];
  /// The first `pairs` pairs of each line are rotated.
  HeadArray cos = {};
  HeadArray sin = {};
  std::int64_t pairs = 0;
  bool interleaved = false;
  /// Whether the tokens go to their positions in `to`, which is then a cache, or to its start.
  bool appends = false;
  SequenceLengths lengths = {};
};

/// Rotates or copies the new queries, keys or values, which have this `shape`.
void write_tokens(const TokenWrite& write, StreamHandle stream);

struct CacheCopy {
  HeadArray from;
  HeadArray to;
  /// That of `to`. The positions past the old ones become zeros.
  Divisor shape[4];
  std::int64_t old_positions = 0;
};

void copy_cache(const CacheCopy& copy, StreamHandle stream);

}  // namespace opweave::kernels::cuda
