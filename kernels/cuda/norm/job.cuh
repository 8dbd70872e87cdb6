#pragma once

#include <algorithm>
#include <bit>

#include "kernels/cuda/norm/chunks.cuh"
#include "kernels/cuda/norm/norm.hpp"
#include "kernels/cuda/threads/combine.cuh"

/// What the kernels of the norms share, and the steps that norm.cu puts together.
namespace opweave::kernels::cuda::norms {

/// Sums over some of a set's elements. A deviation is `x - pivot`, where the pivot is a value near
/// the set's mean, so that the variance does not suffer from cancellation.
template <class T>
struct Sums {
  __device__ void add(T deviation, T grad) {
    *this = *this + Sums{deviation, deviation * grad, grad};
  }
  __device__ Sums operator+(const Sums& other) const {
    return {deviations + other.deviations, products + other.products, grads + other.grads};
  }

  T deviations;
  /// The sum of squared deviations or, in the backward pass, of `deviation * grad`.
  T products;
  T grads;
};

/// A sum of squares in f32, beside a scaled one that takes over if it overflows.
struct Squares {
  static constexpr float kShrink = 0x1p-80F;

  __device__ void add(float value) {
    plain += value * value;
    shrunk += (value * kShrink) * (value * kShrink);
  }
  __device__ bool overflowed() const { return std::isinf(plain); }
  __device__ double total() const {
    return overflowed() ? shrunk / (double{kShrink} * kShrink) : plain;
  }

  float plain;
  float shrunk;
};

/// The coefficients of one set: all that is needed to normalize or differentiate its elements.
struct Terms {
  __device__ float normal(float x) const { return (x - mean - shift) * rstd; }
  __device__ float gradient(float x, float scaled_grad) const {
    return (scaled_grad - mean_grad - (normal(x) * mean_product)) * rstd;
  }

  float mean;
  /// A small correction to `mean`, which f32 alone cannot hold precisely enough.
  float shift;
  float rstd;
  /// The means of `scaled_grad` and of `scaled_grad * normal`.
  float mean_grad;
  float mean_product;
};

/// The sum of `grad * normal`. An infinite gradient gives an infinity and not NaN, as it would if
/// the products were summed one by one.
template <class T>
__device__ T sum_of_products(const Sums<T>& sums, T shift, float rstd) {
  return (sums.products - (shift == 0 || std::isinf(sums.grads) ? 0 : shift * sums.grads)) * rstd;
}

/// A set's Terms for the backward pass, from its saved statistics and its sums with `mean` as the
/// pivot. `share` is one over the set's size.
template <class T>
__device__ Terms backward_terms(const Norm& norm, float mean, float rstd, const Sums<T>& sums,
                                T share) {
  const T shift = norm.is_centered() ? sums.deviations * share : 0;
  return {mean, static_cast<float>(shift), rstd,
          static_cast<float>(norm.is_centered() ? sums.grads * share : 0),
          static_cast<float>(sum_of_products(sums, shift, rstd) * share)};
}

/// `grad * scale`, never fused with the next operation. In a set of one element, the value then
/// equals its own mean exactly, and the two cancel.
__device__ inline float scaled(float grad, float scale) { return __fmul_rn(grad, scale); }

/// Partial sums of the gradients of one scale and one bias.
struct alignas(8) Shares {
  __device__ void add(float normal, float grad) {
    scale += grad * normal;
    bias += grad;
  }

  float scale;
  float bias;
};

struct Job {
  /// Whether every operand that is read or written in chunks can be in packs.
  bool takes_packs() const {
    const auto aligned = [](const auto&... operands) {
      return (is_aligned(operands.data, kPackAlignment) && ...);
    };
    if (!aligned(in.x, in.grad, in.residual, in.addend, out.result, out.sum)) return false;
    if (norm.inner.value() > 1) return norm.inner.value() % kPackSize == 0;
    if (norm.parameters_by_position && !aligned(in.scale, in.bias)) return false;
    return norm.length.value() % kPackSize == 0;
  }

  /// The half type of the data and of `others`, if they are in packs of one.
  template <class... Others>
  Known known(const Others&... others) const {
    if (!takes_packs()) return Known::nothing;
    return common_half(in.x, in.grad, in.residual, in.addend, out.result, out.sum, others...);
  }

  /// Whether a forward norm does more than normalize. Those that do not have kernels of their own,
  /// which need fewer registers.
  bool is_fused() const {
    return in.residual.data != nullptr || in.addend.data != nullptr ||
           norm.activation.functor != Activation::kNone;
  }

  /// The pivot of a set's Sums: the saved mean in the backward pass. In the forward pass it is the
  /// set's first element, or 0 if that is not finite or the norm subtracts no mean.
  __device__ float pivot_of(std::int64_t set) const {
    if (norm.backward) return read(in.mean, set);
    if (!norm.is_centered() || norm.set_size() == 0) return 0;
    std::int64_t slab = set * norm.lines_per_set.value();
    const std::int64_t column = norm.inner.split(slab);
    const float first = read(in.x, (slab * norm.length.value() * norm.inner.value()) + column);
    return std::isfinite(first) ? first : 0;
  }

  __device__ Terms terms_of(std::int64_t set) const {
    if (!norm.is_given()) return terms[set];
    const float variance = read(in.variance, set);
    return {read(in.mean, set), 0, rsqrtf(variance + static_cast<float>(norm.epsilon)), 0, 0};
  }

  Norm norm;
  Inputs in;
  Outputs out;
  /// The partial sums of each strip of each line (see walk.cuh), as [lines][strips].
  Sums<double>* sums;
  std::int64_t strips;
  /// [sets]
  Terms* terms;
  /// [parts][length][inner]
  Shares* shares;
};

/// The threads that cooperate on one set or channel: a power of two of a warp's lanes, or a whole
/// block.
class Team {
 public:
  /// The smallest team with at least `threads` threads.
  explicit Team(std::int64_t threads)
      : size_(static_cast<int>(threads > kWarpSize
                                   ? ceil_div(threads, kWarpSize) * kWarpSize
                                   : std::bit_ceil(static_cast<std::uint64_t>(threads)))),
        per_block_(size_ > kWarpSize ? 1 : 4 * kWarpSize / size_) {}

  /// A team of the right size to add up `count` values.
  static Team for_sums(std::int64_t count) {
    return Team(std::min<std::int64_t>(ceil_div(count, 4), kBlockSize));
  }

  OW_HOST_DEVICE int size() const { return size_; }
  OW_HOST_DEVICE int per_block() const { return per_block_; }
  int block_size() const { return size_ * per_block_; }
  std::int64_t blocks_for(std::int64_t teams) const { return ceil_div(teams, per_block_); }

  __device__ int in_block() const { return static_cast<int>(threadIdx.x / size_); }
  __device__ std::int64_t index() const { return (block_index() * per_block_) + in_block(); }
  __device__ int member() const { return static_cast<int>(threadIdx.x % size_); }

  /// The sum over the team. Every thread of the block must call it.
  template <class T>
  __device__ T sum(T value) const {
    return size_ > kWarpSize ? combine_in_block(value, Plus{})
                             : combine_in_warp(value, Plus{}, size_);
  }

 private:
  int size_;
  int per_block_;
};

// rows.cu: the whole norm in one pass, if each set is contiguous and fits in registers.

/// The number of parts of `Job::shares` that the backward pass of `run_rows` writes.
std::int64_t parts_from_rows(const Norm& norm);
void run_rows(const Job& job, StreamHandle stream);

// sums.cu, terms.cu and apply.cu: the three steps that serve any norm.

void sum_lines(const Job& job, StreamHandle stream);
/// Computes `terms` and the output statistics from `sums`.
void find_terms(const Job& job, StreamHandle stream);
void apply_terms(const Job& job, StreamHandle stream);

// parameters.cu: the gradients of the scale and the bias.

/// For parameters by channel: computes their gradients from `sums` and `terms`.
void sum_channels(const Job& job, StreamHandle stream);
std::int64_t parts_from_positions(const Norm& norm);
/// For parameters by position: computes `shares` from the data and `terms`. `sum_shares` then adds
/// up the parts.
void sum_positions(const Job& job, StreamHandle stream);
void sum_shares(const Job& job, std::int64_t parts, StreamHandle stream);

}  // namespace opweave::kernels::cuda::norms
