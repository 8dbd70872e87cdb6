// A thread moves eight adjacent elements of a row, as one vector of 16 bytes where the strides and
// the address allow it.

#include "kernels/cuda/attention/vendor_passes.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda::vendor_attention {
namespace {

struct alignas(16) Vector {
  std::uint16_t bits[kVectorSize];
};

/// Numbers the vectors of [batch, heads, rows, columns].
struct Walk {
  struct Place {
    std::int64_t batch, head, row, column;
  };

  __device__ Place place_of(std::int64_t index) const {
    const std::int64_t column = vectors.split(index) * kVectorSize;
    const std::int64_t row = rows.split(index);
    const std::int64_t head = heads.split(index);
    return {index, head, row, column};
  }

  std::int64_t count(std::int64_t batch) const {
    return batch * heads.value() * rows.value() * vectors.value();
  }

  Divisor heads, rows, vectors;
};

bool has_vectors(const Stack& stack) {
  const auto& [batch, head, row, column] = stack.strides;
  return is_aligned(stack.data, sizeof(Vector)) && column == 1 &&
         (batch | head | row) % kVectorSize == 0;
}

struct CopyJob {
  Copies work;
  Walk walks[Copies::kMost] = {};
  /// The thread after each copy's last.
  std::int64_t ends[Copies::kMost] = {};
  bool reads_vectors[Copies::kMost] = {};
  bool writes_vectors[Copies::kMost] = {};
};

__global__ void copy_rows(const __grid_constant__ CopyJob job) {
  const Copies& work = job.work;
  const std::int64_t thread = global_thread();
  if (work.key_lengths != nullptr && thread < work.sequences.batch) {
    const AttentionBand band = band_of(work.sequences, thread);
    work.query_lengths[thread] = static_cast<std::int32_t>(band.queries);
    work.key_lengths[thread] = static_cast<std::int32_t>(band.length > 0 ? band.length : 1);
  }
  int i = 0;
  while (i < work.count && thread >= job.ends[i]) ++i;
  if (i == work.count) return;

  const Copy& c = work.copies[i];
  const Walk::Place at = job.walks[i].place_of(thread - (i > 0 ? job.ends[i - 1] : 0));
  const auto address = [&](const Stack& stack) {
    return static_cast<std::uint16_t*>(stack.data) + stack.offset(at.batch, at.head, at.row) +
           (at.column * stack.strides[3]);
  };
  Vector vector = {};
  if (at.row < (c.is_keys ? band_of(work.sequences, at.batch).length : c.valid_rows)) {
    const std::uint16_t* const from = address(c.from);
    if (job.reads_vectors[i]) {
      vector = *reinterpret_cast<const Vector*>(from);
    } else {
#pragma unroll
      for (int j = 0; j < kVectorSize; ++j) vector.bits[j] = from[j * c.from.strides[3]];
    }
  }
  if (c.factor != 1) {
#pragma unroll
    for (std::uint16_t& bits : vector.bits)
      bits = narrow(c.to.element, widen(c.from.element, bits) * c.factor);
  }
  std::uint16_t* const to = address(c.to);
  if (job.writes_vectors[i]) {
    *reinterpret_cast<Vector*>(to) = vector;
  } else {
#pragma unroll
    for (int j = 0; j < kVectorSize; ++j) to[j * c.to.strides[3]] = vector.bits[j];
  }
}

struct BiasJob {
  Bias bias;
  Walk walk;
  std::int64_t count;
};

__global__ void write_bias_rows(const __grid_constant__ BiasJob job) {
  const std::int64_t thread = global_thread();
  if (thread >= job.count) return;
  const Bias& b = job.bias;
  const Walk::Place at = job.walk.place_of(thread);
  const AttentionBand band = b.holds_band ? band_of(b.sequences, at.batch) : b.sequences.band;
  const std::int64_t row = b.mask.offset(at.batch, at.head, at.row);
  const auto value_at = [&](std::int64_t key) -> float {
    if (at.row >= band.queries || key >= band.length) return 0;
    if (b.holds_band && (key < band.first_key(at.row) || key >= band.end_key(at.row)))
      return -kInfinity;
    return added_by(b.mask, row, key);
  };
  if (b.element == Element::f32) {
    for (int j = 0; j < kVectorSize; ++j)
      static_cast<float*>(b.data)[(thread * kVectorSize) + j] = value_at(at.column + j);
    return;
  }
  Vector vector = {};
#pragma unroll
  for (int j = 0; j < kVectorSize; ++j) vector.bits[j] = narrow(b.element, value_at(at.column + j));
  static_cast<Vector*>(b.data)[thread] = vector;
}

struct DropoutJob {
  Dropout dropout;
  Walk walk;
  std::int64_t count;
};

__global__ void write_kept_rows(const __grid_constant__ DropoutJob job) {
  const std::int64_t thread = global_thread();
  if (thread >= job.count) return;
  const Dropout& d = job.dropout;
  const Walk::Place at = job.walk.place_of(thread);
  const AttentionBand band = band_of(d.sequences, at.batch);
  Vector vector = {};
  if (at.row < band.queries && at.column < band.end_key(at.row) &&
      at.column + kVectorSize > band.first_key(at.row)) {
    const DropoutMask mask = d.mask.load();
    const std::int64_t row = (((at.batch * d.heads) + at.head) * band.queries) + at.row;
    const std::int64_t first = (row * d.sequences.band.length) + at.column;
    // One block of random numbers serves four positions, and the vector may start inside one.
    const auto skipped = static_cast<int>(first % 4);
    std::uint32_t kept = 0;
    for (int block = 0; 4 * block < skipped + kVectorSize; ++block) {
      const philox::Block numbers = mask.numbers((first / 4) + block);
#pragma unroll
      for (int j = 0; j < 4; ++j)
        kept |= (mask.factor_for(numbers.words[j]) != 0 ? 1U : 0U) << ((4 * block) + j);
    }
    const std::uint32_t one = narrow(d.element, 1);
#pragma unroll
    for (int j = 0; j < kVectorSize; ++j) vector.bits[j] = (kept >> (skipped + j) & 1) * one;
  }
  static_cast<Vector*>(d.data)[thread] = vector;
}

}  // namespace

void copy(const Copies& copies, StreamHandle stream) {
  CopyJob job{copies};
  std::int64_t threads = 0;
  for (int i = 0; i < copies.count; ++i) {
    const Copy& c = copies.copies[i];
    job.walks[i] = {c.heads, c.rows, c.columns / kVectorSize};
    job.ends[i] = threads += job.walks[i].count(copies.sequences.batch);
    job.reads_vectors[i] = has_vectors(c.from);
    job.writes_vectors[i] = has_vectors(c.to);
  }
  if (copies.key_lengths != nullptr) threads = std::max(threads, copies.sequences.batch);
  launch_each(copy_rows, threads, stream, job);
}

void write_bias(const Bias& bias, StreamHandle stream) {
  const Walk walk{bias.heads, bias.rows, bias.columns / kVectorSize};
  const std::int64_t count = walk.count(bias.batch);
  launch_each(write_bias_rows, count, stream, BiasJob{bias, walk, count});
}

void write_dropout_mask(const Dropout& dropout, StreamHandle stream) {
  const Walk walk{dropout.heads, dropout.rows, dropout.columns / kVectorSize};
  const std::int64_t count = walk.count(dropout.sequences.batch);
  launch_each(write_kept_rows, count, stream, DropoutJob{dropout, walk, count});
}

}  // namespace opweave::kernels::cuda::vendor_attention
