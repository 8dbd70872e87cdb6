#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/cpu/gemm/bf16_microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"

namespace opweave::kernels {

/// An indirect GEMM in f32 or bf16, for convolutions and matmuls. A row of the left operand is a
/// window of an image or a row of a matrix, and is read in place through an indirection buffer. The
/// weights are packed as [panel][tap][offset][panel width].
class Gemm {
 public:
  /// Each tap reads `length` adjacent elements. No size may be 0. With `is_bf16`, an element is two
  /// bf16 values.
  Gemm(const Sliding& window, std::int64_t length, std::int64_t columns, int threads,
       bool is_bf16 = false);
  /// `offsets` gives the position of each element that a tap reads, relative to that tap's pointer
  /// in the indirection buffer. The window must not reach into padding.
  Gemm(const Sliding& window, std::vector<std::int32_t> offsets, std::int64_t columns, int threads);

  std::int64_t workspace() const;
  /// The bytes that this object's own tables take.
  std::int64_t footprint() const;
  /// In a bf16 GEMM, `epilogue` has only a bias and steps, and `narrow` is applied after
  /// it.
  void run(const void* left, const void* weights, const TileEpilogue& epilogue,
           const Bf16Epilogue& narrow, void* workspace) const;

 private:
  class Worker;
  struct Tables;

  std::int64_t bytes_for_each_thread() const;

  std::int64_t length_;
  std::shared_ptr<const Tables> tables_;
  Tiling tiling_;
  bool is_bf16_;
};

}  // namespace opweave::kernels
