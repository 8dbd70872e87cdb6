#pragma once

#include <array>

#include "kernels/cuda/threads/launch.hpp"

/// The operands of pooling, resize and padding, as [images][pixels][lanes]. A row-major image has
/// one lane, and a channels-last one has a lane for each channel.
namespace opweave::kernels::cuda {

/// Depth, height and width.
inline constexpr int kImageAxes = 3;
template <class T>
using PerAxis = std::array<T, kImageAxes>;

struct Images {
  std::int64_t count;
  std::int64_t input_pixels;
  std::int64_t output_pixels;
  std::int64_t lanes;
};

/// One thread's work: up to eight elements at the same output pixel, in different images or lanes.
/// They all read the same input pixels.
struct PixelGroup {
  std::int64_t pixel;
  /// The first element's offset, in the output and at pixel 0 of the input.
  std::int64_t output;
  std::int64_t input;
  int size;
};

/// Divides the output into PixelGroups, so that a thread finds its input pixels once for several
/// elements. A group runs across images or across lanes. Its elements lie far apart, and those of
/// adjacent groups are adjacent, so each access of a warp is contiguous. The exception is a
/// `packed` group, which is eight adjacent lanes and is accessed as one pack.
struct PixelGroups {
  static constexpr int kMost = 8;

  PixelGroups() = default;
  PixelGroups(const Images& images, bool of_images, int most)
      : across_images(of_images),
        lanes(images.lanes),
        input_pixels(images.input_pixels),
        pixels(images.output_pixels),
        extent(across_images ? images.count : lanes),
        ways(ceil_div(extent, most)),
        columns(across_images ? lanes : ways.value()),
        input_step(ways.value() * (across_images ? input_pixels * lanes : 1)),
        output_step(ways.value() * (across_images ? pixels.value() * lanes : 1)),
        count((across_images ? ways.value() : images.count) * pixels.value() * columns.value()) {}
  /// The default for kernels that compute: groups run across lanes if they could become packs, and
  /// otherwise in the direction that fills them best.
  explicit PixelGroups(const Images& images)
      : PixelGroups(images,
                    images.lanes % kMost != 0 &&
                        images.count >= std::min<std::int64_t>(images.lanes, kMost),
                    kMost) {}

  /// Makes each group a pack if the lanes and these operands allow. `count` stays as it is.
  template <class... Data>
  void pack_for(const Data*... data) {
    packed = !across_images && lanes % kMost == 0 && (is_aligned(data, 16) && ...);
  }

  /// Group number `index`, which is below `count`.
  OW_HOST_DEVICE PixelGroup at(std::int64_t index) const {
    const std::int64_t lane = columns.split(index) * (packed ? kMost : 1);
    const std::int64_t pixel = pixels.split(index);
    std::int64_t others = kMost - 1;
    if (!packed) {
      others = extent - 1 - (across_images ? index : lane);
      ways.split(others);
    }
    return {pixel, (((index * pixels.value()) + pixel) * lanes) + lane,
            (index * input_pixels * lanes) + lane, static_cast<int>(others) + 1};
  }

  bool across_images = false;
  bool packed = false;
  std::int64_t lanes = 0;
  std::int64_t input_pixels = 0;
  Divisor pixels;
  /// The number of images or lanes that groups run across, and of groups that divide them.
  std::int64_t extent = 0;
  Divisor ways;
  /// The number of groups side by side in one pixel.
  Divisor columns;
  /// The strides from one element of a group to the next, unless it is a pack.
  std::int64_t input_step = 0;
  std::int64_t output_step = 0;
  std::int64_t count = 0;
};

/// The sizes of an image's axes.
struct ImageSize {
  /// The position of a pixel on each axis.
  OW_HOST_DEVICE PerAxis<std::int64_t> locate(std::int64_t pixel) const {
    const std::int64_t column = of[2].split(pixel);
    const std::int64_t row = of[1].split(pixel);
    return {pixel, row, column};
  }

  OW_HOST_DEVICE std::int64_t pixel_at(std::int64_t depth, std::int64_t row,
                                       std::int64_t column) const {
    return (((depth * of[1].value()) + row) * of[2].value()) + column;
  }

  PerAxis<Divisor> of;
};

/// How several threads share the window of one group, where windows are large or few. Every field
/// is a base-2 logarithm.
struct WindowSharing {
  /// The workspace for one block's partial result for one group.
  static constexpr std::int64_t kPartialBytes = 64;

  /// The threads that take taps round-robin along each axis. The three add up to `team + chunks`.
  PerAxis<int> along = {};
  /// How many of those threads are in one block, and the distance between their thread indices.
  int team = 0;
  int spacing = 0;
  /// The blocks that share a window.
  int chunks = 0;
};

/// An operator whose output pixels each gather a box of input pixels.
struct ImageWindows {
  Element element;
  bool accumulate;
  Images images;
  ImageSize input;
  ImageSize output;
  WindowSharing sharing = {};

  std::int64_t partial_bytes() const {
    if (sharing.chunks == 0) return 0;
    return (PixelGroups(images).count * WindowSharing::kPartialBytes) << sharing.chunks;
  }
};

}  // namespace opweave::kernels::cuda
