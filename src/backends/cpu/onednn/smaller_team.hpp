#pragma once

#include <optional>

#include "backends/cpu/onednn/primitive.hpp"
#include "opweave/array.hpp"

namespace opweave::onednn {

/// Does a primitive's work on fewer threads than it was planned for.
///
/// A primitive divides its work when it is made. If OpenMP then gives it a smaller team, it leaves
/// parts of the result unwritten or waits for ever at a barrier. So this makes the same primitive
/// again for the team that there is. It serves one context.
class SmallerTeam {
 public:
  /// `arguments` are the original's DNNL_ARG_ values, and `workspace` is the size of its own.
  SmallerTeam(const dnnl::primitive_desc_base& original, const std::vector<int>& arguments,
              std::int64_t workspace, int threads);

  int threads() const { return threads_; }
  /// Takes the same arguments as the original's `run`.
  void run(std::span<const void* const> data, void* workspace);

 private:
  int threads_;
  std::optional<Primitive> primitive_;
  /// Empty if the original's workspace is large enough.
  Storage workspace_;

  /// The layout of the weights can depend on the team. Then they, or their gradient, pass through
  /// a copy in the new layout, and `weights_argument_` is their place among the arguments.
  std::optional<Primitive> reorder_;
  Storage weights_;
  std::size_t weights_argument_ = 0;
  bool writes_weights_ = false;

  std::vector<const void*> data_;
  std::any state_;
};

}  // namespace opweave::onednn
