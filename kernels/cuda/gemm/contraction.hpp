#pragma once

#include <vector>

#include "kernels/cuda/threads/nest.hpp"

namespace opweave::kernels::cuda {

/// The loops of a matmul or convolution, grouped into GEMM dimensions by the operands they index.
struct LoopGroups {
  /// Loops that index the result and both factors.
  std::vector<Loop> batch;
  /// M: loops that index the result and the left factor.
  std::vector<Loop> rows;
  /// N: loops that index the result and the right factor.
  std::vector<Loop> columns;
  /// K: loops that are summed over, and do not index the result.
  std::vector<Loop> terms;
};

/// `result = bias + the sum of left * right`, in a fixed order, for operands addressed by arbitrary
/// strided loops: a matmul or a convolution. Floats are summed in f32. Integers wrap around, and
/// have a result of their own type and no bias.
struct Contraction {
  static constexpr int kMostWindowAxes = 3;
  /// The offsets that each loop has a stride for, in elements. From `position` on, they are the
  /// left factor's coordinates on its padded axes. Outside such an axis the factor reads as zero.
  enum Slot : std::uint8_t { left, right, result, bias, position };
  using Loops = Nest<int{position} + kMostWindowAxes>;

  /// Chooses the kernel, and splits long sums as far as it takes to fill the device.
  Contraction(LoopGroups loops, int multiprocessors, std::int64_t most_workspace,
              Element factor = Element::f32);

  /// The number of results.
  OW_HOST_DEVICE std::int64_t places() const { return batch.count * rows.count * columns.count; }
  /// In bytes.
  std::int64_t workspace() const { return splits > 1 ? splits * places() * sum_size() : 0; }
  /// The bytes of a partial sum.
  std::int64_t sum_size() const { return factor_element == Element::i64 ? 8 : 4; }

  // The caller sets the fields from here to `accumulate`.
  Loops::Offsets origin = {};
  int window_axes = 0;
  std::int64_t window_sizes[kMostWindowAxes] = {};
  Element result_element = Element::f32;
  Element bias_element = Element::f32;
  bool accumulate = false;

  Element factor_element;
  Loops batch, rows, columns, terms;
  std::int64_t splits = 1;
  bool tiled = false;
  /// The dimension in which each operand has its smallest stride, for coalescing.
  bool left_along_terms = false;
  bool right_along_terms = false;
  bool result_along_rows = false;
};

struct ContractionData {
  const void* left;
  const void* right;
  /// May be null.
  const void* bias;
  void* result;
  void* workspace;
};

void launch(const Contraction& contraction, const ContractionData& data, StreamHandle stream);

}  // namespace opweave::kernels::cuda
