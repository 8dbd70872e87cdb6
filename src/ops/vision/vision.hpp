#pragma once

#include "ops/index/selection.hpp"
#include "opweave/ops/vision.hpp"

namespace opweave {

/// A call of roi_align or of its backward.
struct RoiPooling {
  static constexpr std::int64_t kMostSamples = 1024;
  /// The inputs of both operators.
  static constexpr int kBoxes = 1;
  static constexpr int kBatchIndices = 2;

  /// Checks the options.
  explicit RoiPooling(const Problem& problem);

  /// How the batch indices pick images.
  Selection images() const { return {.table = x_shape, .first_input = kBatchIndices}; }

  RoiAlignOptions options;
  Shape x_shape;
  /// Down and across.
  Dims bins;
};

}  // namespace opweave
