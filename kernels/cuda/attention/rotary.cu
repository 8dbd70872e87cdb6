// Rotary embedding. A thread rotates eight pairs of elements if the rows are dense and aligned, and
// otherwise one pair. The last threads of a row copy the elements that follow its rotated pairs. A
// thread writes only what it has read itself, so the result may overwrite the input.

#include "kernels/cuda/attention/rotary.hpp"
#include "kernels/cuda/simd/packs.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

using Operand = Rotary::Operand;

struct Job {
  Rotary rotary;
  std::byte* data[Rotary::kOperands];
  Divisor threads_in_row;
};

/// Accesses one row, kWidth elements at a time. kWidth is 1 or kPackSize.
template <int kWidth>
struct Row {
  __device__ std::byte* at(Operand operand, std::int64_t i) const {
    return job.data[operand] + offsets[operand] + (i * job.rotary.steps[operand]);
  }

  __device__ auto request(Operand operand, std::int64_t i) const {
    if constexpr (kWidth == 1) {
      return load_float(at(operand, i), job.rotary.elements[operand], 0);
    } else {
      return fetch(at(operand, i), job.rotary.elements[operand]);
    }
  }
  __device__ Pack receive(Operand /*operand*/, float value) const { return {{value}}; }
  __device__ Pack receive(Operand operand, const PackBits& bits) const {
    return unpack(bits, job.rotary.elements[operand]);
  }

  __device__ void write(std::int64_t i, const Pack& pack) const {
    const Element element = job.rotary.elements[Rotary::kY];
    if constexpr (kWidth == 1) {
      store_float(at(Rotary::kY, i), element, 0, pack[0], job.rotary.accumulate);
    } else {
      store_pack(at(Rotary::kY, i), element, 0, pack, job.rotary.accumulate);
    }
  }

  const Job& job;
  Nest<Rotary::kOperands>::Offsets offsets;
};

__device__ void turn(float& a, float& b, float cos, float sin) {
  const float turned = (a * cos) - (b * sin);
  b = (a * sin) + (b * cos);
  a = turned;
}

template <int kWidth>
__global__ void rotate_rows(const __grid_constant__ Job job) {
  const Rotary& r = job.rotary;
  std::int64_t number = global_thread();
  const std::int64_t pair = kWidth * job.threads_in_row.split(number);
  if (number >= r.rows.count) return;
  const Row<kWidth> row{job, r.rows.offsets(number)};
  if (pair >= r.pairs) {
    const std::int64_t i = r.pairs + pair;
    return row.write(i, row.receive(Rotary::kX, row.request(Rotary::kX, i)));
  }

  const std::int64_t first = r.interleaved ? 2 * pair : pair;
  const std::int64_t second = first + (r.interleaved ? kWidth : r.pairs);
  const decltype(row.request(Rotary::kX, 0)) requested[] = {
      row.request(Rotary::kX, first), row.request(Rotary::kX, second),
      row.request(Rotary::kCos, pair), row.request(Rotary::kSin, pair)};
  Pack x[] = {row.receive(Rotary::kX, requested[0]), row.receive(Rotary::kX, requested[1])};
  const Pack cos = row.receive(Rotary::kCos, requested[2]);
  const Pack sin = row.receive(Rotary::kSin, requested[3]);
  const auto element = [&](int i) -> float& { return x[i / kWidth][i % kWidth]; };
  if (r.interleaved) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      turn(element(2 * i), element((2 * i) + 1), cos[i], r.direction * sin[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) turn(x[0][i], x[1][i], cos[i], r.direction * sin[i]);
  }
  row.write(first, x[0]);
  row.write(second, x[1]);
}

bool takes_packs(const Rotary& r, const Pointers& data) {
  bool takes = r.pairs % kPackSize == 0 && r.size % kPackSize == 0;
  for (int operand = 0; operand < Rotary::kOperands; ++operand) {
    takes = takes && r.steps[operand] == size_of(r.elements[operand]) &&
            is_aligned(data[operand], kPackAlignment);
    for (int loop = 0; loop < r.rows.depth; ++loop)
      takes = takes && r.rows.strides[loop][operand] % kPackAlignment == 0;
  }
  return takes;
}

}  // namespace

void rotate(const Rotary& r, const Pointers& data, StreamHandle stream) {
  const bool packs = takes_packs(r, data);
  const bool rest_stays = data[Rotary::kY] == data[Rotary::kX] && !r.accumulate;
  const std::int64_t threads = (rest_stays ? r.pairs : r.size - r.pairs) / (packs ? kPackSize : 1);
  launch_each(packs ? rotate_rows<kPackSize> : rotate_rows<1>, r.rows.count * threads, stream,
              Job{r, {data[0], data[1], data[2], data[3]}, threads});
}

}  // namespace opweave::kernels::cuda
