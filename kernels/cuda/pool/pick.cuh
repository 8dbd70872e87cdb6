#pragma once

// The kernel of padding and nearest resize, where each output pixel is a copy of one input pixel or
// a constant. Lanes are copied in the widest unit, up to 16 bytes, that their count and the
// addresses allow. A thread finds its input pixel once, and copies that unit in several images:
// eight of them, or two if the unit is 16 bytes.

#include <bit>
#include <cstring>

#include "kernels/cuda/pool/images.hpp"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {

template <class Source>
struct PickJob {
  /// Gives the input pixel of an output pixel, or -1 for the constant.
  Source source;
  const void* input;
  void* output;
  /// The constant, repeated.
  std::uint64_t pattern[2] = {};
  PixelGroups groups = {};
};

OW_HOST_DEVICE constexpr int images_per_pick(std::int64_t unit) { return unit > 8 ? 2 : 8; }

template <class Unit, class Source>
__global__ void __launch_bounds__(kBlockSize)
    pick_units(const __grid_constant__ PickJob<Source> job) {
  constexpr int kImages = images_per_pick(sizeof(Unit));
  if (global_thread() >= job.groups.count) return;
  const PixelGroup group = job.groups.at(global_thread());
  const std::int64_t pixel = job.source(group.pixel);
  const std::int64_t from = group.input + (pixel * job.groups.lanes);
  Unit units[kImages];
#pragma unroll
  for (int i = 0; i < kImages; ++i) {
    memcpy(&units[i], job.pattern, sizeof(Unit));
    if (pixel >= 0 && i < group.size)
      units[i] = static_cast<const Unit*>(job.input)[from + (i * job.groups.input_step)];
  }
#pragma unroll
  for (int i = 0; i < kImages; ++i) {
    if (i < group.size)
      static_cast<Unit*>(job.output)[group.output + (i * job.groups.output_step)] = units[i];
  }
}

/// Elements have `size` bytes, and memory is aligned to them. `constant` is an element's bits.
template <class Source>
void launch_pick(Images images, std::int64_t size, PickJob<Source> job, std::uint64_t constant,
                 StreamHandle stream) {
  std::uint8_t bytes[sizeof job.pattern];
  for (std::size_t i = 0; i < sizeof bytes; ++i) bytes[i] = constant >> (8 * (i % size));
  memcpy(job.pattern, bytes, sizeof bytes);
  const std::uint64_t multiples = sizeof(uint4) | (images.lanes * size) |
                                  reinterpret_cast<std::uintptr_t>(job.input) |
                                  reinterpret_cast<std::uintptr_t>(job.output);
  const std::int64_t unit = std::int64_t{1} << std::countr_zero(multiples);
  images.lanes = images.lanes * size / unit;
  job.groups = PixelGroups(images, true, images_per_pick(unit));
  const auto kernel = unit == 16  ? pick_units<uint4, Source>
                      : unit == 8 ? pick_units<std::uint64_t, Source>
                      : unit == 4 ? pick_units<std::uint32_t, Source>
                      : unit == 2 ? pick_units<std::uint16_t, Source>
                                  : pick_units<std::uint8_t, Source>;
  launch_each(kernel, job.groups.count, stream, job);
}

}  // namespace opweave::kernels::cuda
