#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::kernels {

/// A batched f32 GEMM whose factors have any strides. It packs what it needs while it runs, so
/// making one is a little arithmetic, and its size does not depend on the problem's.
class StridedGemm {
 public:
  /// How far each operand moves, in floats.
  struct Strides {
    std::int64_t left = 0;
    std::int64_t right = 0;
    std::int64_t result = 0;
    std::int64_t addend = 0;
  };
  struct Loop {
    std::int64_t size = 1;
    Strides strides = {};
  };
  /// No size is 0. In lists, the outermost loop comes first.
  struct Loops {
    /// It does not move the right factor.
    Loop rows;
    /// It does not move the left factor, and its elements are adjacent in the result and the
    /// addend.
    Loop columns;
    Loop depth;
    /// These go over the result's matrices.
    std::vector<Loop> batch;
    /// These are summed over too, as in the gradient of a factor that was broadcast.
    std::vector<Loop> outer_depth;
  };

  StridedGemm(Loops loops, int threads);

  std::int64_t workspace() const;
  /// The name of the way in which it multiplies, for `explain`.
  const char* method() const;

  /// The strides in `epilogue` are not read. Its steps see the result as one tall matrix, with the
  /// rows of each matrix of the batch in turn.
  void run(const float* left, const float* right, const TileEpilogue& epilogue,
           void* workspace) const;

 private:
  enum class Method : std::uint8_t { packed, in_place, sweeps, dots };
  class Worker;

  void choose_method();
  void cut_into_blocks(int threads);
  std::int64_t panel_floats() const;
  std::int64_t floats_for_each_thread() const;

  Loops loops_;
  std::int64_t lanes_;
  std::int64_t width_;
  std::int64_t matrices_;
  Method method_ = Method::packed;
  bool packs_left_ = false;
  /// The most steps of the depth that one pass takes.
  std::int64_t pass_depth_ = 0;
  std::int64_t block_rows_ = 0;
  std::int64_t block_columns_ = 0;
  std::int64_t blocks_down_ = 1;
  std::int64_t blocks_across_ = 1;
  std::int64_t blocks_in_task_ = 1;
  int threads_ = 1;
};

}  // namespace opweave::kernels
