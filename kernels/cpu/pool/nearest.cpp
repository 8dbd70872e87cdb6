// A pixel with all its lanes is one run of bytes. An output row picks such runs from one input row
// through a table of offsets, or is a copy of the row before it if both have the same source.

#include "kernels/cpu/pool/nearest.hpp"

#include <cstring>
#include <span>

#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

using Offsets = std::span<const std::int64_t>;

/// A size that is known at compile time turns each copy into a move or two. 0 stands for any other.
template <std::int64_t kSize>
void pick(const std::byte* from, Offsets offsets, std::int64_t size, std::byte* to) {
  if (kSize != 0) size = kSize;
  for (const std::int64_t offset : offsets) {
    std::memcpy(to, from + offset, size);
    to += size;
  }
}

auto picker_for(std::int64_t size) {
  switch (size) {
    case 1: return &pick<1>;
    case 2: return &pick<2>;
    case 4: return &pick<4>;
    case 8: return &pick<8>;
    default: return &pick<0>;
  }
}

}  // namespace

std::int64_t workspace_bytes(const Nearest& nearest) {
  return nearest.sampling.axes[2].output * std::int64_t{sizeof(std::int64_t)};
}

void run(const Nearest& nearest, const std::byte* x, std::byte* y, void* workspace) {
  const auto& [images, axes, lanes, threads] = nearest.sampling;
  const auto& [depth, height, width] = axes;
  const std::int64_t pixel = lanes * nearest.element_size;
  const std::int64_t length = width.output * pixel;
  const std::span offsets(static_cast<std::int64_t*>(workspace), width.output);
  for (std::int64_t w = 0; w < width.output; ++w) offsets[w] = nearest_source(width, w) * pixel;

  const auto pick_row = picker_for(pixel);
  const auto copy_rows = [&](std::int64_t begin, std::int64_t end, int) {
    std::int64_t previous = -1;
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t plane = row / height.output;
      const std::int64_t source_plane =
          (plane / depth.output * depth.input) + nearest_source(depth, plane % depth.output);
      const std::int64_t source =
          (source_plane * height.input) + nearest_source(height, row % height.output);
      std::byte* const to = y + (row * length);
      if (source == previous) {
        std::memcpy(to, to - length, length);
      } else {
        pick_row(x + (source * width.input * pixel), offsets, pixel, to);
      }
      previous = source;
    }
  };
  parallel_for(images * depth.output * height.output, threads, copy_rows);
}

}  // namespace opweave::kernels
