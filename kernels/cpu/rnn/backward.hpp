#pragma once

#include "kernels/cpu/gemm/gemm.hpp"
#include "kernels/cpu/rnn/team.hpp"

namespace opweave::kernels {

/// The gradients of recurrent layers. The weights are packed in panels of their columns: the
/// recurrent ones as [layer][direction][panel][gate][unit][panel width], and the others as
/// [layer][panel][direction][gate][unit][panel width]. All else is row-major. No size is 0,
/// the lengths are valid, and both the positions and the floats in one's slots are fewer than 2^31.
class RecurrentBackward {
 public:
  RecurrentBackward(const RecurrentLayers& layers, int threads);

  std::int64_t workspace() const { return workspace_.size(); }
  /// The bytes of its tables.
  std::int64_t footprint() const;
  void run(const RecurrentGradientData& data, void* workspace) const;

 private:
  class Steps;
  class Sums;

  /// For a layer with inputs of one size.
  struct InputProducts {
    Gemm for_input;
    Gemm for_weights;
  };

  /// The floats in one position's slots, for both directions.
  std::int64_t slots_stride() const { return layers_.slots() * layers_.width(); }
  /// Transposed slots times packed rows, over all positions.
  Gemm over_positions(std::int64_t rows, std::int64_t columns) const;
  InputProducts input_products(std::int64_t size) const;

  RecurrentLayers layers_;
  int threads_;
  RecurrentTeam team_;
  /// From one direction's slots to what each row of the recurrent weights is multiplied by.
  std::vector<std::int32_t> offsets_;
  Gemm for_recurrent_weights_;
  /// For the first layer, and for the others if there are any.
  std::vector<InputProducts> inputs_;

  WorkspaceLayout workspace_;
  std::int64_t slots_, transposed_, packed_, between_, products_, shares_;
  /// A share's own memory.
  WorkspaceLayout own_;
  std::int64_t rows_, from_weights_, grad_hidden_, grad_cell_;
};

}  // namespace opweave::kernels
