#pragma once

#include "kernels/cpu/gemm/gemm.hpp"
#include "kernels/cpu/rnn/team.hpp"

namespace opweave::kernels {

/// The gradients of recurrent layers. The weights are packed in panels of their columns: the
/// recurrent ones as [layer][direction][panel][gate][unit][panel width], and the others as
/// [layer][panel][direction][gate][unit][panel width]. All else is row-major. No size may be 0, and
/// the lengths must be valid. A position is one time step of one sequence, and has slots of
/// gradients (see RecurrentLayers::slots). There must be fewer than 2^31 positions, and fewer than
/// 2^31 floats in one position's slots.
class RecurrentBackward {
 public:
  RecurrentBackward(const RecurrentLayers& layers, int threads, bool may_wait);

  std::int64_t workspace() const { return workspace_.size(); }
  /// The bytes that this object's own tables take.
  std::int64_t footprint() const;
  void run(const RecurrentGradientData& data, void* workspace) const;

 private:
  class Steps;
  class Sums;

  /// The GEMMs for the gradients of a layer's input and of its input weights, for one input size.
  struct InputGemms {
    Gemm for_input;
    Gemm for_weights;
  };

  /// The floats in one position's slots, for both directions.
  std::int64_t slots_stride() const { return layers_.slots() * layers_.width(); }
  /// A GEMM of transposed slots by packed rows, whose depth is all the positions.
  Gemm over_positions(std::int64_t rows, std::int64_t columns) const;
  InputGemms input_gemms(std::int64_t size) const;

  RecurrentLayers layers_;
  int threads_;
  RecurrentTeam team_;
  /// For each row of the recurrent weights, the offset in one direction's slots of the gradient
  /// that it is multiplied by.
  std::vector<std::int32_t> offsets_;
  Gemm for_recurrent_weights_;
  /// For the first layer, and for the others if there are any.
  std::vector<InputGemms> inputs_;

  /// The workspace, and the offsets in bytes of its buffers.
  WorkspaceLayout workspace_;
  std::int64_t slots_, transposed_, packed_, between_, gemm_workspace_, shares_;
  /// The layout of each share's private memory, and the offsets in bytes of its buffers.
  WorkspaceLayout own_;
  std::int64_t rows_, from_weights_, grad_hidden_, grad_cell_;
};

}  // namespace opweave::kernels
