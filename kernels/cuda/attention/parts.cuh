#pragma once

#include "kernels/cuda/attention/group.cuh"

/// What the forward kernels share: a block attends to one part of the keys, and gives either the
/// result or what a last kernel needs to merge the parts.
namespace opweave::kernels::cuda::attention {

/// A row's largest score, and the sum of its weights relative to that.
struct Softmax {
  __device__ float log_sum_exp() const { return largest + logf(sum); }
  /// The factor that turns a sum weighted by `weight_for_values` into a weighted mean.
  __device__ float normalizer(const AttentionRules& rules) const {
    return rules.normalizer(sum * rules.headroom);
  }

  float largest = kHidden;
  float sum = 0;
};

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

struct ForwardJob {
  /// In the workspace, a part of a row is the two floats of its Softmax and then its weighted sum
  /// of values.
  static constexpr int kHeader = 2;

  __device__ float* part_at(std::int64_t group, std::int64_t row, std::int64_t part) const {
    return workspace + (((((group * attention.rows()) + row) * split.parts) + part) *
                        (kHeader + attention.value_size()));
  }

  __device__ std::int64_t first_key_of(const Group& group, std::int64_t part) const {
    return group.band().first_key(0) + (part * split.keys_in_part);
  }
  /// Whether a group has this part. The first is there even without keys, to give the rows a
  /// result.
  __device__ bool has_part(const Group& group, std::int64_t part) const {
    return part == 0 || part * split.keys_in_part < group.band().keys_in_use();
  }
  __device__ std::int64_t parts_of(const Group& group) const {
    return std::max<std::int64_t>(ceil_div(group.band().keys_in_use(), split.keys_in_part), 1);
  }

  Attention attention;
  KeySplit split;
  float* workspace;
};

/// Writes what a block found for one row: to the outputs if the keys are not split, and otherwise
/// to the workspace, for the merge.
class RowWriter {
 public:
  __device__ RowWriter(const ForwardJob& job, const Group& group, std::int64_t row,
                       std::int64_t part, Softmax softmax)
      : group_(group),
        row_(row),
        softmax_(softmax),
        result_(group.line(Role::kResult, row)),
        part_(job.split.parts > 1 ? job.part_at(group.number(), row, part) : nullptr) {}

  __device__ void put_softmax() const {
    if (part_ == nullptr)
      return group_.line(Role::kLogSumExp, row_).store(0, softmax_.log_sum_exp());
    part_[0] = softmax_.largest;
    part_[1] = softmax_.sum;
  }

  /// Ignores a column past the last.
  __device__ void put(std::int64_t column, float sum) const {
    if (part_ == nullptr)
      return result_.store(column, sum * softmax_.normalizer(group_.attention().rules));
    if (column < group_.attention().value_size()) part_[ForwardJob::kHeader + column] = sum;
  }

 private:
  const Group& group_;
  std::int64_t row_;
  Softmax softmax_;
  Line result_;
  float* part_;
};

// The decoding kernel, for few rows, which is in decoding.cu.

inline constexpr int kDecodingRows = 4;
inline constexpr int kMostDecodingKeys = 1024;
/// Its blocks are small, so a multiprocessor needs several to keep enough loads in flight.
inline constexpr int kResidentDecodingBlocks = 4;

/// Whether the sizes and strides suit the decoding kernel.
bool is_decoding(const Attention& attention);
/// Launches the decoding kernel if the sizes and addresses suit it, and returns whether it did.
bool decode(const ForwardJob& job, StreamHandle stream);

}  // namespace opweave::kernels::cuda::attention
