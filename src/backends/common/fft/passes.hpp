#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "backends/common/items.hpp"
#include "kernels/common/jobs/fft.hpp"
#include "ops/fft/fft.hpp"

namespace opweave {

/// The passes of an FFT operator, one for each axis. Between them the pairs lie in the result, or
/// in the workspace if the result is real.
template <class T>
class FftPasses {
 public:
  /// `plan` has row-major operands of T.
  FftPasses(const Problem& problem, Plan& plan) {
    using Kind = kernels::FftPass::Kind;
    const Fourier f(problem);
    for (const std::int64_t axis : f.axes)
      passes_.push_back(
          {Kind::pairs, f.is_inverse, lines_along(f.spectrum(), axis), 1, f.interior});
    passes_.back().kind = static_cast<Kind>(f.kind);
    passes_.back().lines.length = f.points[static_cast<int>(f.axes.back())];
    if (f.kind == Fourier::Kind::real_to_half) std::ranges::reverse(passes_);
    passes_.back().scale = f.scale;
    if (f.kind == Fourier::Kind::pairs) plan.outputs[0].may_overwrite = {0};
    if (f.kind == Fourier::Kind::half_to_real && passes_.size() > 1)
      between_.emplace(plan, problem.input(0).size());
  }

  std::span<const kernels::FftPass> all() const { return passes_; }

  /// Calls `transform(number of the pass, from, to)` for each in turn.
  template <class Transform>
  void run(const Arguments& a, const Transform& transform) const {
    const T* from = a.input<T>(0);
    for (std::size_t i = 0; i < passes_.size(); ++i) {
      T* const to = between_ && i + 1 < passes_.size() ? between_->in(a) : a.output<T>();
      transform(i, from, to);
      from = to;
    }
  }

 private:
  std::vector<kernels::FftPass> passes_;
  std::optional<Buffer<T>> between_;
};

}  // namespace opweave
