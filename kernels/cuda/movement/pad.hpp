#pragma once

#include "kernels/cuda/pool/images.hpp"

namespace opweave::kernels::cuda {

/// Padding between dense arrays with the same order of axes, seen as [images][pixels][lanes] (see
/// pool/images.hpp). Unpadded axes outside all the padded ones count as images, and those inside
/// them as lanes.
struct Padding {
  /// In the order of PadMode.
  enum class Mode : std::uint8_t { constant, reflect, replicate, circular };
  static constexpr int kMaxAxes = 8;

  struct Axis {
    Divisor output;
    std::int64_t input;
    std::int64_t before;
  };

  Element element;
  Mode mode;
  Images images;
  int rank = 0;
  /// The axes of the pixels, with the innermost first.
  Axis axes[kMaxAxes] = {};
};

/// `constant` is an element's bits.
void pad(const Padding& padding, const void* x, void* out, std::uint64_t constant,
         StreamHandle stream);

/// The gradient for any mode but `constant`. The input of `padding` is the padded array.
void fold_margins(const Padding& padding, const void* grad, void* grad_x, bool accumulate,
                  StreamHandle stream);

}  // namespace opweave::kernels::cuda
