#pragma once

#include "backends/cuda/cudnn/graph.hpp"
#include "ops/attention/attention.hpp"
#include "opweave/extend/problem.hpp"

namespace opweave::cudnn {

/// How an attention call or its gradient goes to cuDNN, whatever its operands' layouts are.
struct AttentionScheme {
  /// Declines a call that is not for cuDNN. `bucketed` rounds the lengths up to buckets.
  AttentionScheme(const Problem& problem, bool bucketed);

  /// The positions of the query and the mask among the inputs.
  int query;
  int mask;
  AttentionGeometry geometry;
  DType dtype;
  /// The batch axes count as one.
  std::int64_t batch;
  std::int64_t heads;
  /// The lengths that cuDNN's graph has.
  std::int64_t padded_queries;
  std::int64_t padded_keys;
  Attending attending;
  double dropout;
  /// Whether cuDNN is given each sequence's true lengths.
  bool passes_lengths;
  /// Whether causality and the window go into the bias, because cuDNN cannot apply them here.
  bool bias_holds_band;
  /// Whether there may be rows for the repair passes (see vendor_passes.hpp).
  bool repairs;
};

}  // namespace opweave::cudnn
