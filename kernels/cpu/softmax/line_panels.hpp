#pragma once

#include <array>

#include "kernels/common/axis_lines.hpp"
#include "kernels/cpu/simd/rows.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {

/// A panel is some whole lines (see AxisLines) of each operand, as floats. `out` may be one of the
/// inputs.
struct LinePanel {
  /// The number of its first line among all of the array's.
  std::int64_t first = 0;
  std::int64_t lines = 0;
  std::int64_t length = 0;
  /// Either the lines are contiguous and `step` is 1, or they are adjacent and `line_step` is 1.
  std::int64_t line_step = 0;
  std::int64_t step = 0;
  std::array<const float*, 2> in = {};
  float* out = nullptr;

  std::int64_t offset(std::int64_t line, std::int64_t i) const {
    return (line * line_step) + (i * step);
  }
};

/// Shares the lines of f32, f16 or bf16 operands of one layout among threads, a panel at a time.
class LinePanels {
 public:
  enum class Result : std::uint8_t { none, written, added };
  using Inputs = std::array<const void*, 2>;

  LinePanels(const AxisLines& lines, Element element, int inputs, Result result, int threads);

  /// The same, with a second input that is of `element`. That may be f32 beside a half type.
  LinePanels with_second_input(Element element) const;

  std::int64_t workspace() const { return threads_ * buffers_ * buffer_size_ * 4; }

  /// Calls `body(panel)` for each panel. `out` may be an input.
  template <class Body>
  void run(const Inputs& in, void* out, void* workspace, const Body& body) const {
    parallel_for(panels_, threads_, [&](std::int64_t begin, std::int64_t end, int thread) {
      float* const buffers = static_cast<float*>(workspace) + (thread * buffers_ * buffer_size_);
      for (std::int64_t number = begin; number < end; ++number) {
        const LinePanel panel = open(number, in, out, buffers);
        body(panel);
        close(panel, out);
      }
    });
  }

 private:
  LinePanel open(std::int64_t number, const Inputs& in, void* out, float* buffers) const;
  void close(const LinePanel& panel, void* out) const;
  /// In elements.
  std::int64_t start_of(const LinePanel& panel) const;
  template <class Visit>
  void for_each_run(const LinePanel& panel, const Visit& visit) const;

  AxisLines lines_;
  /// Of each input, and of the result.
  std::array<Element, 2> in_elements_;
  Element out_element_;
  int inputs_;
  StoreRow store_ = nullptr;
  /// The most lines in a panel.
  std::int64_t width_;
  std::int64_t panels_;
  int threads_;
  /// The number of f32 buffers that each thread has, or 0 if the operands are used in place.
  std::int64_t buffers_ = 0;
  std::int64_t buffer_size_ = 0;
};

}  // namespace opweave::kernels
