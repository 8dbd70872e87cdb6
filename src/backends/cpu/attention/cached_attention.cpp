#include "backends/common/attention/cached_attention.hpp"

#include <cstring>

#include "backends/cpu/attention/attention.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "kernels/common/recurrent.hpp"
#include "opweave/ops/cached_attention.hpp"

namespace opweave::cpu {
namespace {

using enum CacheGeometry::Input;

/// Copies an old cache into a new one, and zeroes the positions that it gains.
class CacheCopy {
 public:
  CacheCopy(const Descriptor& from, const Descriptor& to, int threads)
      : from_(broadcast_byte_strides(from, 4)),
        to_(broadcast_byte_strides(to, 4)),
        shape_(to.shape()),
        old_positions_(from.shape()[2]),
        line_(shape_[3] * size_of(to.dtype())),
        threads_(kernels::threads_for(to.size(), threads)) {}

  void run(const std::byte* from, std::byte* to) const {
    const std::int64_t heads = shape_[1];
    const auto copy_heads = [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      for (std::int64_t i = begin; i < end; ++i) {
        copy_head(from + (i / heads * from_[0]) + (i % heads * from_[1]),
                  to + (i / heads * to_[0]) + (i % heads * to_[1]));
      }
    };
    if (line_ > 0) kernels::parallel_for(shape_[0] * heads, threads_, copy_heads);
  }

 private:
  void copy_head(const std::byte* from, std::byte* to) const {
    const std::int64_t at_once = from_[2] == line_ && to_[2] == line_ ? old_positions_ : 1;
    for (std::int64_t i = 0; i < old_positions_; i += at_once)
      std::memcpy(to + (i * to_[2]), from + (i * from_[2]), at_once * line_);
    for (std::int64_t i = old_positions_; i < shape_[2]; ++i)
      std::memset(to + (i * to_[2]), 0, line_);
  }

  /// Strides in bytes.
  Dims from_;
  Dims to_;
  Shape shape_;
  std::int64_t old_positions_;
  std::int64_t line_;
  int threads_;
};

/// Rotates or copies one sequence's new queries, keys or values to their target.
class TokenWriter {
 public:
  TokenWriter(const Problem& problem, const Plan& plan, int input, const Descriptor& target)
      : input_(input) {
    std::array<Descriptor, 4> operands = {target, plan.inputs[input]};
    if (input != kValue)
      std::tie(operands[2], operands[3]) = std::pair(plan.inputs[kCos], plan.inputs[kSin]);
    const Shape& shape = plan.inputs[input].shape();
    for (int i = 0; i < 4 && operands[i]; ++i) {
      const Descriptor& whole = operands[i];
      const Dims strides = broadcast_byte_strides(whole, 4);
      sequence_strides_[i] = strides[0];
      const bool has_positions = i > 1 || (i == 0 && input != kQuery);
      position_strides_[i] = has_positions ? strides[2] : 0;
      const Shape part = i > 1 ? Shape{shape[2], whole.shape()[1]} : shape.from(1);
      operands[i] = Descriptor::strided(whole.dtype(), part, whole.strides().from(i > 1 ? 0 : 1));
    }
    if (shape.product() == 0) return;
    rotary_ = describe_rotation(operands, problem.options<CachedAttentionOptions>().interleaved,
                                false, problem.threads());
  }

  void run(const Arguments& a, std::byte* target, std::int64_t sequence, std::int64_t start) const {
    if (!rotary_) return;
    kernels::Pointers data = pointers(target, a.inputs[input_], a.inputs[kCos], a.inputs[kSin]);
    for (int i = 0; i < 4; ++i)
      data[i] += (sequence * sequence_strides_[i]) + (start * position_strides_[i]);
    kernels::run(*rotary_, data);
  }

 private:
  int input_;
  std::optional<kernels::Rotary> rotary_;
  /// For each operand of the rotation, in bytes.
  std::array<std::int64_t, 4> sequence_strides_ = {};
  std::array<std::int64_t, 4> position_strides_ = {};
};

}  // namespace

Plan plan_cached_attention(const Problem& problem) {
  require_dtype(problem, kQuery, {DType::f32, DType::bf16, DType::f16});
  Plan plan(problem);
  const CachedAttentionSteps steps(problem, plan, plan_attention);
  std::vector<TokenWriter> writers;
  std::vector<CacheCopy> copies;
  for (const int input : {kQuery, kKey, kValue}) {
    writers.emplace_back(problem, plan, input, steps.layout(input));
    if (input == kQuery) continue;
    copies.emplace_back(plan.inputs[CacheGeometry::cache_of(input)], steps.layout(input),
                        problem.threads());
  }
  plan.run = [steps, writers, copies, g = CacheGeometry(problem),
              element = element_of(problem.input(kLengths).dtype())](const Arguments& a) {
    g.expect_room();
    const kernels::SequenceLengths lengths{a.inputs[kLengths], element, g.longest};
    for (std::int64_t i = 0; i < g.batch; ++i) {
      if (!lengths.is_valid(lengths.given(i))) g.reject_length(lengths.given(i), i);
    }
    const CachedAttentionSteps::Targets targets = steps.targets(a);
    for (const int input : {kQuery, kKey, kValue}) {
      if (input != kQuery && steps.needs_copy(a, input))
        copies[input - kKey].run(a.input<std::byte>(CacheGeometry::cache_of(input)),
                                 targets[input]);
      for (std::int64_t i = 0; i < g.batch; ++i)
        writers[input].run(a, targets[input], i, g.start(lengths[i]));
    }
    steps.attend(a);
  };
  return plan;
}

}  // namespace opweave::cpu
