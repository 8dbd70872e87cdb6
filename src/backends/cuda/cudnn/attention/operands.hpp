#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/cudnn/attention/scheme.hpp"
#include "backends/cuda/cudnn/recipe.hpp"
#include "kernels/cuda/attention/vendor_passes.hpp"

namespace opweave::cudnn {

namespace passes = kernels::cuda::vendor_attention;

/// A Stack whose address is known only in a call: an input, an output or a part of the workspace.
struct PlacedStack {
  passes::Stack in(const Arguments& a) const {
    passes::Stack placed = stack;
    placed.data = input >= 0    ? const_cast<void*>(a.inputs[input])
                  : output >= 0 ? a.outputs[output]
                                : part.in(a);
    return placed;
  }

  passes::Stack stack = {};
  int input = -1;
  int output = -1;
  WorkspacePart part = {};
};

/// The passes that give cuDNN its operands and deliver its results.
struct AttentionStaging {
  struct Copy {
    passes::Copy extent;
    PlacedStack from, to;
  };

  void stage_inputs(const Arguments& a) const;
  void deliver_outputs(const Arguments& a) const;
  passes::Sequences sequences_in(const Arguments& a) const;

  passes::Sequences sequences;
  PlacedStack lengths = {}, mask = {};
  std::vector<Copy> inputs = {}, outputs = {};
  std::optional<passes::Bias> bias = {};
  WorkspacePart bias_part = {}, query_lengths = {}, key_lengths = {};
  /// Dropout's mask, as 1 for each weight that is kept.
  std::optional<passes::Dropout> dropout = {};
  PlacedStack kept = {};
  bool is_backward = false;
};

/// Puts attention's operands into a graph, and their layouts into the plan. cuDNN uses an operand
/// where it lies if it can, and otherwise a padded copy in the workspace.
class AttentionOperands {
 public:
  /// What an operand's rows stand for.
  enum class Rows : std::uint8_t { queries, keys };
  struct Operand {
    TensorId tensor = kAbsent;
    /// The caller's array. It is absent for an output that is skipped.
    PlacedStack given = {};
  };

  AttentionOperands(const Problem& problem, const AttentionScheme& scheme, Recipe& recipe);

  /// cuDNN gets the input times `factor`.
  Operand input(int i, Rows rows, float factor = 1);
  /// A new array takes the axis order of input `model`.
  Operand output(int i, Rows rows, std::int64_t columns, int model);
  /// The node's inputs from the scale to dropout's scale. With `whole_bias`, the bias has the
  /// shape of the scores.
  std::vector<TensorId> settings(bool whole_bias);
  /// A dense tensor of [batch, heads, padded queries, columns] in the workspace.
  Operand scratch(DType dtype, std::int64_t columns);

  BoundGraph& graph() { return bound_; }
  const AttentionStaging& staging() const { return staging_; }

 private:
  /// Views a descriptor as a Stack, after making it dense if its batch axes do not merge.
  passes::Stack view(Descriptor& d) const;
  std::optional<Tensor> in_place(const passes::Stack& stack, Rows rows, std::int64_t columns,
                                 int alignment) const;
  Shape padded_shape(Rows rows, std::int64_t columns) const;
  passes::Copy extent(Rows rows, std::int64_t columns, bool padded) const;
  Operand in_workspace(DType dtype, const Shape& shape);
  TensorId bias(bool whole);

  const Problem& problem_;
  const AttentionScheme& scheme_;
  Plan& plan_;
  BoundGraph& bound_;
  AttentionStaging staging_;
};

}  // namespace opweave::cudnn
