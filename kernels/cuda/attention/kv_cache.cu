// A thread writes one element.

#include "kernels/cuda/attention/kv_cache.hpp"
#include "kernels/cuda/simd/elements.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

/// The index of this thread's element. Its sequence is past the batch if there is none.
struct Place {
  __device__ explicit Place(const Divisor (&shape)[4])
      : sequence(global_thread()),
        element(shape[3].split(sequence)),
        position(shape[2].split(sequence)),
        head(shape[1].split(sequence)) {}

  __device__ std::byte* in(const HeadArray& a, std::int64_t at_position,
                           std::int64_t at_element) const {
    return a.data + (sequence * a.strides[0]) + (head * a.strides[1]) +
           (at_position * a.strides[2]) + (at_element * a.strides[3]);
  }

  std::int64_t sequence;
  std::int64_t element;
  std::int64_t position;
  std::int64_t head;
};

std::int64_t count_of(const Divisor (&shape)[4]) {
  return shape[0].value() * shape[1].value() * shape[2].value() * shape[3].value();
}

__global__ void write_elements(const __grid_constant__ TokenWrite job) {
  const Place p(job.shape);
  if (p.sequence >= job.shape[0].value()) return;
  const std::int64_t start =
      std::max<std::int64_t>(job.lengths[p.sequence] - job.shape[2].value(), 0);
  const auto x = [&](std::int64_t i) {
    return load_float(p.in(job.from, p.position, i), job.from.element, 0);
  };
  float value = x(p.element);
  if (p.element < 2 * job.pairs) {
    const bool is_first = job.interleaved ? p.element % 2 == 0 : p.element < job.pairs;
    const std::int64_t apart = job.interleaved ? 1 : job.pairs;
    const std::int64_t pair = job.interleaved ? p.element / 2 : p.element - (is_first ? 0 : apart);
    const float cos = load_float(p.in(job.cos, start + p.position, pair), job.cos.element, 0);
    const float sin = load_float(p.in(job.sin, start + p.position, pair), job.sin.element, 0);
    value = (value * cos) + (is_first ? -x(p.element + apart) * sin : x(p.element - apart) * sin);
  }
  store_float(p.in(job.to, p.position + (job.appends ? start : 0), p.element), job.to.element, 0,
              value);
}

__global__ void copy_elements(const __grid_constant__ CacheCopy job) {
  const Place p(job.shape);
  if (p.sequence >= job.shape[0].value()) return;
  const std::int64_t size = size_of(job.to.element);
  store_bits(
      p.in(job.to, p.position, p.element), size,
      p.position < job.old_positions ? load_bits(p.in(job.from, p.position, p.element), size) : 0);
}

}  // namespace

void write_tokens(const TokenWrite& write, StreamHandle stream) {
  launch_each(write_elements, count_of(write.shape), stream, write);
}

void copy_cache(const CacheCopy& copy, StreamHandle stream) {
  launch_each(copy_elements, count_of(copy.shape), stream, copy);
}

}  // namespace opweave::kernels::cuda
