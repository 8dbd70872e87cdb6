#pragma once

#include "backends/cpu/conv/images.hpp"
#include "kernels/cpu/pool/separable.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// Plans pooling and resize. All their operands are images with the same batch and channels, and
/// are given one layout.
class ImagePlanner {
 public:
  explicit ImagePlanner(const Problem& problem);

  /// A plan with every operand in the layout, which still lacks its workspace and `run`.
  Plan plan() const;
  Plan plan(const kernels::WeightedSum& sum) const;

  /// `axis_at(i)` describes spatial axis `i`.
  template <class AxisAt>
  auto separable(const AxisAt& axis_at) const {
    kernels::Separable<decltype(axis_at(0))> work{images(), {}, lanes(), threads()};
    const int rank = problem_.input(0).rank() - 2;
    for (int i = 0; i < rank; ++i) work.axes[3 - rank + i] = axis_at(i);
    return work;
  }

  std::int64_t images() const { return layout_.images(problem_.input(0).shape()); }
  std::int64_t lanes() const { return layout_.lanes(problem_.input(0).shape()); }
  int threads() const;

 private:
  const Problem& problem_;
  ImageLayout layout_;
};

}  // namespace opweave::cpu
