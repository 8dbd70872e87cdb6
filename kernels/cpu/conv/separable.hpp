#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::kernels {

/// Up to three layers on channels-last images, whose inner values stay in a core's cache: an
/// optional pointwise expansion, then a depthwise convolution or a scaling of the channels, and an
/// optional pointwise projection.
class Separable {
 public:
  struct Activation {
    /// Has only the bounds or the hard swish.
    RegisterEpilogue in_registers = {};
    /// Any other activation, or null.
    RowFunction function = nullptr;
  };

  struct Layers {
    /// The middle layer's, with the strides of x, whose pixels must be evenly spaced in an image.
    Sliding window;
    /// The channels of x, or 0 without an expansion.
    std::int64_t inputs;
    /// The middle layer's.
    std::int64_t channels;
    /// The projection's, or 0 without one.
    std::int64_t filters;
    Activation after_expansion;
    Activation before_projection;
    /// The middle layer can write the result, since nothing follows it.
    bool ends_early;
    bool has_mean;
  };

  /// A number for each channel. Each image has its own, unless `image_stride` is 0.
  struct Numbers {
    const float* at(std::int64_t image, std::int64_t channel) const {
      return data != nullptr ? data + (image * image_stride) + channel : nullptr;
    }

    const float* data = nullptr;
    std::int64_t image_stride = 0;
  };

  /// Pointwise weights are packed as for Gemm, and depthwise ones as for Depthwise. Without those,
  /// the middle layer is `(x + shift) * scale + bias`.
  struct Operands {
    const float* x = nullptr;
    const float* expansion = nullptr;
    Numbers expansion_bias = {};
    const float* depthwise = nullptr;
    Numbers shift = {};
    Numbers scale = {};
    Numbers bias = {};
    const float* projection = nullptr;
    TileEpilogue result = {};
    /// [image][channel]: the mean over the pixels of the middle layer's activated result.
    float* mean = nullptr;
  };

  /// No size may be 0, but those that `Layers` allows.
  Separable(const Layers& layers, int threads);

  std::int64_t workspace() const;
  void run(const Operands& operands, void* workspace) const;

 private:
  class Worker;

  void choose_tasks(int threads);
  void lay_out_workspace();
  std::int64_t first_channel(std::int64_t chunk) const;
  std::int64_t first_line(std::int64_t band) const;
  void add_chunks(const TileEpilogue& result, const float* partial_sums) const;
  void add_bands(float* mean, const float* band_sums) const;

  Layers layers_;
  std::int64_t width_;
  std::vector<std::int32_t> offsets_;
  int threads_ = 1;
  /// A task is one chunk of the channels, in one band of an image's lines.
  std::int64_t chunks_ = 1;
  std::int64_t bands_ = 1;

  // The sizes of the buffers, in floats but for the first.
  std::int64_t ring_lines_ = 0;
  std::int64_t one_ring_ = 0;
  std::int64_t all_rings_ = 0;
  std::int64_t middle_stride_ = 0;
  std::int64_t middle_ = 0;
  std::int64_t for_each_thread_ = 0;
  std::int64_t partial_sums_ = 0;
  std::int64_t band_sums_ = 0;
};

}  // namespace opweave::kernels
