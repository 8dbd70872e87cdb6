#pragma once

#include "kernels/cpu/rnn/team.hpp"

namespace opweave::kernels {

/// The strides, in floats, of an array [steps, batch, size] whose last axis is contiguous.
struct SequenceStrides {
  std::int64_t at(std::int64_t time, std::int64_t sequence) const {
    return (time * step) + (sequence * row);
  }

  std::int64_t step;
  std::int64_t row;
};

/// Recurrent layers, forward. Each gate's matrix is packed by itself, in panels of units:
/// [layer][direction][gate][panel][column][panel width]. Other operands but `x` and the result are
/// row-major. No size is 0, a sum has fewer than 2^31 terms, and the lengths are valid.
class RecurrentForward {
 public:
  /// `result` is empty if the result is not wanted.
  RecurrentForward(const RecurrentLayers& layers, SequenceStrides x,
                   std::optional<SequenceStrides> result, int threads, bool may_wait);

  std::int64_t workspace() const { return workspace_.size(); }
  /// The bytes that this object's own tables take.
  std::int64_t footprint() const { return 8 * std::ssize(offsets_); }
  void run(const RecurrentData& data, void* workspace) const;

 private:
  class Layer;

  RecurrentLayers layers_;
  SequenceStrides x_;
  std::optional<SequenceStrides> result_;
  RecurrentTeam team_;
  /// How many time steps have their inputs multiplied by the weights in one GEMM.
  std::int64_t chunk_;
  std::vector<std::int32_t> offsets_;
  std::vector<float> zeros_;

  WorkspaceLayout workspace_;
  /// The offsets in the workspace of two buffers, to which successive layers write in turn.
  std::int64_t between_[2] = {};
  std::int64_t resets_ = 0;
  std::int64_t shares_ = 0;
  /// The layout of each share's private memory, and the offsets in bytes of its buffers.
  WorkspaceLayout own_;
  std::int64_t cursor_, rows_, from_input_, from_state_, cells_;
};

}  // namespace opweave::kernels
