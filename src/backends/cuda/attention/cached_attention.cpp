#include "backends/common/attention/cached_attention.hpp"

#include <algorithm>

#include "backends/common/elementwise/boxes.hpp"
#include "backends/common/strided_operands.hpp"
#include "backends/cuda/attention/attention.hpp"
#include "backends/cuda/attention/lengths.hpp"
#include "kernels/cuda/attention/kv_cache.hpp"
#include "opweave/ops/cached_attention.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::CacheCopy;
using kernels::cuda::HeadArray;
using kernels::cuda::TokenWrite;
using enum CacheGeometry::Input;

HeadArray head_array(const Descriptor& d) {
  HeadArray array{.element = element_of(d.dtype())};
  std::ranges::copy(broadcast_byte_strides(d, 4), array.strides);
  return array;
}

std::byte* address_of(const Arguments& a, int input) { return pointers(a.inputs[input])[0]; }

TokenWrite describe_write(const Problem& problem, const Plan& plan, int input,
                          const Descriptor& target) {
  TokenWrite write{.from = head_array(plan.inputs[input]),
                   .to = head_array(target),
                   .shape = {},
                   .interleaved = problem.options<CachedAttentionOptions>().interleaved,
                   .appends = input != kQuery,
                   .lengths = {nullptr, element_of(problem.input(kLengths).dtype()),
                               CacheGeometry(problem).longest}};
  std::ranges::copy(problem.input(input).shape(), write.shape);
  if (input != kValue && problem.has(kCos)) {
    write.cos = head_array(plan.inputs[kCos]);
    write.sin = head_array(plan.inputs[kSin]);
    write.pairs = problem.input(kCos).shape()[1];
  }
  return write;
}

CacheCopy describe_copy(const Descriptor& from, const Descriptor& to) {
  CacheCopy copy{head_array(from), head_array(to), {}, from.shape()[2]};
  std::ranges::copy(to.shape(), copy.shape);
  return copy;
}

}  // namespace

Plan plan_cached_attention(const Problem& problem) {
  decline_f64(problem);
  Plan plan(problem);
  const CachedAttentionSteps steps(problem, plan, plan_attention);
  std::array<TokenWrite, 3> writes;
  std::array<CacheCopy, 3> copies;
  for (const int input : {kQuery, kKey, kValue}) {
    writes[input] = describe_write(problem, plan, input, steps.layout(input));
    if (input == kQuery) continue;
    copies[input] = describe_copy(plan.inputs[CacheGeometry::cache_of(input)], steps.layout(input));
  }
  plan.run = [steps, writes, copies](const Arguments& a) {
    const CachedAttentionSteps::Targets targets = steps.targets(a);
    for (const int input : {kQuery, kKey, kValue}) {
      if (input != kQuery && steps.needs_copy(a, input)) {
        CacheCopy copy = copies[input];
        copy.from.data = address_of(a, CacheGeometry::cache_of(input));
        copy.to.data = targets[input];
        copy_cache(copy, stream_for(a));
      }
      TokenWrite write = writes[input];
      write.from.data = address_of(a, input);
      write.to.data = targets[input];
      write.cos.data = address_of(a, kCos);
      write.sin.data = address_of(a, kSin);
      write.lengths.data = a.inputs[kLengths];
      write_tokens(write, stream_for(a));
    }
    steps.attend(a);
  };
  const CacheGeometry g(problem);
  check_lengths_first(problem, kLengths, g.longest,
                      std::bind_front(&CacheGeometry::reject_length, g), plan);
  plan.run = [g, run = std::move(plan.run)](const Arguments& a) {
    g.expect_room();
    run(a);
  };
  return plan;
}

}  // namespace opweave::cuda
