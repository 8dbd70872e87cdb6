#pragma once

#include "kernels/cuda/threads/nest.hpp"

namespace opweave::kernels::cuda {

/// A copy on the stack of loops that went through `simplify`, which a launcher can reshape once it
/// knows the addresses. It always has at least one loop, so `inner` is valid.
class LoopList {
 public:
  explicit LoopList(std::span<const Loop> loops) : size_(std::max<std::size_t>(loops.size(), 1)) {
    if (size_ > kMaxLoops) throw std::runtime_error("it would need too many loops");
    std::ranges::copy(loops, loops_.begin());
  }

  std::span<Loop> all() { return {loops_.data(), size_}; }
  std::span<const Loop> all() const { return {loops_.data(), size_}; }
  std::span<const Loop> outer() const { return all().first(size_ - 1); }
  const Loop& inner() const { return all().back(); }

  /// Makes one step of the innermost loop cover `count` of its former steps. A remainder is
  /// dropped.
  void group_inner(std::int64_t count) {
    Loop& loop = all().back();
    loop.size /= count;
    for (std::int64_t& stride : loop.strides) stride *= count;
  }

  /// Whether an operand moves by `step` along the innermost loop, and by multiples of `alignment`
  /// along the others.
  bool has_runs(int operand, std::int64_t step, std::int64_t alignment) const {
    return inner().strides[operand] == step && std::ranges::all_of(outer(), [&](const Loop& loop) {
             return loop.strides[operand] % alignment == 0;
           });
  }

 private:
  std::array<Loop, kMaxLoops> loops_;
  std::size_t size_;
};

}  // namespace opweave::kernels::cuda
