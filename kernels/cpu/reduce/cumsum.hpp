#pragma once

#include "kernels/common/axis_lines.hpp"
#include "kernels/cpu/simd/rows.hpp"

namespace opweave::kernels {

/// Running sums along lines of any numeric type.
class Cumsum {
 public:
  struct Mode {
    bool exclusive = false;
    bool reverse = false;
    bool accumulate = false;
  };

  Cumsum(const AxisLines& lines, Element element, const Mode& mode, int threads);

  std::int64_t workspace() const;
  /// `y` may be `x`.
  void run(const void* x, void* y, void* workspace) const;

 private:
  struct Segment;

  Segment locate(std::int64_t number) const;
  template <class T>
  void along(const Segment& segment, const std::byte* x, std::byte* y, T& carry) const;
  template <class T>
  void across(const Segment& segment, const std::byte* x, std::byte* y, T* carries) const;
  template <class T>
  void run_in(const std::byte* x, std::byte* y, T* totals) const;

  AxisLines lines_;
  Mode mode_;
  Domain domain_;
  LoadRow load_;
  StoreRow store_;
  std::int64_t element_size_;
  int threads_;
  /// A strip is up to `width_` adjacent lines, and is cut into `segments_` along them.
  std::int64_t width_;
  std::int64_t strips_across_;
  std::int64_t segments_ = 1;
};

}  // namespace opweave::kernels
