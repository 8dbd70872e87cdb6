#include "backends/cpu/onednn/primitive.hpp"

#include <algorithm>
#include <atomic>
#include <limits>

#include "backends/cpu/onednn/smaller_team.hpp"
#include "core/checked.hpp"
#include "core/system/fork_safety.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::onednn {

namespace {

/// The footprint of the primitives that this thread has made for the plan that it is building.
thread_local std::int64_t planned_bytes = 0;

/// oneDNN does not tell a primitive's size. With version 3.13, a matmul holds 350 to 400 KiB
/// whatever its shape, and a convolution 100 KiB plus up to this much for its columns.
std::int64_t bytes_for_columns(const dnnl::primitive_desc_base& desc) {
  if (desc.get_kind() != dnnl::primitive::kind::convolution) return 0;
  switch (desc.get_prop_kind()) {
    case dnnl::prop_kind::backward_data: return 48 * desc.diff_src_desc(0).get_dims().back();
    case dnnl::prop_kind::backward_weights: return 352 * desc.diff_dst_desc(0).get_dims().back();
    default: return 32 * desc.dst_desc(0).get_dims().back();
  }
}

/// What the plan cache charges for a primitive. It is about twice its size, which leaves room for
/// the primitives that we have dropped and oneDNN's own cache still holds.
std::int64_t footprint_of(const dnnl::primitive_desc_base& desc) {
  if (desc.get_kind() == dnnl::primitive::kind::matmul) return 768 << 10;
  return (192 << 10) + bytes_for_columns(desc);
}

/// oneDNN's cache counts primitives and not bytes, and its capacity is the host's to set. A
/// thousand convolutions of long signals would hold gigabytes there. So a large primitive is
/// followed by empty ones, which make it count for as many entries as it is worth.
void weigh_in_onednns_cache(const dnnl::primitive_desc_base& desc) {
  constexpr std::int64_t kBytesPerEntry = 128 << 10;
  static std::atomic<std::int64_t> total = 0;
  const std::int64_t bytes = bytes_for_columns(desc);
  const std::int64_t before = total.fetch_add(bytes);
  const std::int64_t first = before / kBytesPerEntry;
  const std::int64_t count = std::min<std::int64_t>(((before + bytes) / kBytesPerEntry) - first,
                                                    dnnl::get_primitive_cache_capacity() / 2);
  for (std::int64_t i = first; i < first + count; ++i) {
    const Desc empty({0, 1 + (i % (1 << 30))}, dnnl::memory::data_type::f32,
                     dnnl::memory::format_tag::ab);
    const dnnl::reorder filler(dnnl::reorder::primitive_desc(engine(), empty, engine(), empty));
  }
}

/// A primitive has its own copy of the descriptor that it was made from. Keeping ours as well would
/// double a matmul's size.
dnnl::primitive_desc_base desc_of(const dnnl::primitive& primitive) {
  dnnl_primitive_desc_t shared = nullptr;
  dnnl::error::wrap_c_api(dnnl_primitive_desc_clone(&shared, primitive.get_primitive_desc()),
                          "could not describe a primitive");
  dnnl::primitive_desc_base desc;
  desc.reset(shared);
  return desc;
}

}  // namespace

Kernel kernel(const std::string& op, decltype(Kernel::plan) plan,
              decltype(Kernel::variants) variants) {
  const auto guarded = [plan = std::move(plan)](const Problem& problem,
                                                const std::string& variant) {
    const auto no_forks = hold_off_forks();
    const kernels::ThreadCount threads(problem.threads());
    try {
      planned_bytes = 0;
      Plan result = plan(problem, variant);
      result.footprint += planned_bytes;
      result.precision = problem.op->flops ? problem.policy().precision : Precision::f32;
      return result;
    } catch (const dnnl::error& error) {
      if (error.status == dnnl_unimplemented)
        decline("oneDNN does not implement it on this processor");
      fail(error.status == dnnl_out_of_memory ? ErrorCode::out_of_memory : ErrorCode::unsupported,
           "oneDNN ", error.what());
    }
  };
  return {.name = "onednn." + op,
          .op = op,
          .plan = guarded,
          .variants = std::move(variants),
          .needs_team = true};
}

dnnl::primitive_attr attributes(const Problem& problem) {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attr.set_deterministic(problem.policy().deterministic);
  // Always set, because the environment can change oneDNN's default.
  const Precision precision = problem.policy().precision;
  attr.set_fpmath_mode(precision == Precision::f32    ? dnnl::fpmath_mode::strict
                       : precision == Precision::tf32 ? dnnl::fpmath_mode::tf32
                                                      : dnnl::fpmath_mode::bf16);
  return attr;
}

void require_ordinary_operands(const Problem& problem) {
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (!problem.has(i)) continue;
    const Descriptor& input = problem.input(i);
    if (input.size() == 0) decline(problem.input_name(i), " is empty");
    if (input.dtype() == DType::f64) decline("oneDNN has no f64 on the CPU");
    for (const std::int64_t size : input.shape()) {
      if (size > std::numeric_limits<std::int32_t>::max())
        decline("an axis of ", problem.input_name(i), " is too long");
    }
  }
}

/// The mutable objects that one context needs to run a primitive.
struct Primitive::ExecutionState {
  const_dnnl_primitive_t primitive;
  dnnl::stream stream;
  std::vector<dnnl::memory> memories = {};
  std::vector<dnnl_exec_arg_t> arguments = {};
  std::shared_ptr<SmallerTeam> smaller_team = {};
};

Primitive::Primitive(const dnnl::primitive_desc_base& desc, std::vector<int> arguments, int threads,
                     bool any_speed)
    : arguments_(std::move(arguments)),
      name_(desc.impl_info_str()),
      workspace_(round_up(static_cast<std::int64_t>(desc.scratchpad_desc().get_size()),
                          kStorageAlignment)),
      threads_(threads) {
  if (!any_speed && name_.starts_with("ref")) decline("oneDNN has only its reference code for it");
  primitive_ = dnnl::primitive(desc.get());
  planned_bytes += footprint_of(desc);
  weigh_in_onednns_cache(desc);
}

Primitive::ExecutionState& Primitive::execution_state(std::any& state) const {
  if (!state.has_value()) state = std::vector<ExecutionState>();
  auto& all = std::any_cast<std::vector<ExecutionState>&>(state);
  const auto found = std::ranges::find(all, primitive_.get(), &ExecutionState::primitive);
  if (found != all.end()) return *found;
  ExecutionState made{primitive_.get(), dnnl::stream(engine())};
  const dnnl::primitive_desc_base described = desc_of(primitive_);
  for (std::size_t i = 0; i <= arguments_.size(); ++i) {
    const int argument = i < arguments_.size() ? arguments_[i] : DNNL_ARG_SCRATCHPAD;
    const Desc desc = described.query_md(dnnl::query::exec_arg_md, argument);
    // An operand that the primitive was built without has no memory object.
    made.memories.push_back(desc.is_zero() ? dnnl::memory()
                                           : dnnl::memory(desc, engine(), nullptr));
    if (made.memories.back()) made.arguments.push_back({argument, made.memories.back().get()});
  }
  return all.emplace_back(std::move(made));
}

void Primitive::run(std::span<const void* const> data, void* workspace, std::any& state) const {
  // oneDNN makes some of its code and tables on first use, under locks of its own.
  const ForkHold no_forks;
  try {
    ExecutionState& objects = execution_state(state);
    if (const int team = kernels::assured_threads(threads_); team < threads_) {
      std::shared_ptr<SmallerTeam>& smaller = objects.smaller_team;
      if (!smaller || smaller->threads() != team)
        smaller = std::make_shared<SmallerTeam>(desc_of(primitive_), arguments_, workspace_, team);
      return smaller->run(data, workspace);
    }
    for (std::size_t i = 0; i < objects.memories.size(); ++i) {
      const bool is_scratchpad = i + 1 == objects.memories.size();
      if (objects.memories[i])
        objects.memories[i].set_data_handle(is_scratchpad ? workspace : const_cast<void*>(data[i]));
    }
    const kernels::ThreadCount threads(threads_);
    dnnl_status_t status = dnnl_success;
    kernels::outside_callers_team([&] {
      // The C call, because the C++ one builds a map of the arguments on the heap.
      status = dnnl_primitive_execute(primitive_.get(), objects.stream.get(),
                                      static_cast<int>(objects.arguments.size()),
                                      objects.arguments.data());
    });
    dnnl::error::wrap_c_api(status, "could not execute a primitive");
    objects.stream.wait();
  } catch (const dnnl::error& error) {
    fail(error.status == dnnl_out_of_memory ? ErrorCode::out_of_memory : ErrorCode::internal,
         "oneDNN ", error.what(), " (", name_, ")");
  }
}

Primitive reorder(const Desc& from, const Desc& to, int threads) {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return {dnnl::reorder::primitive_desc(engine(), from, engine(), to, attr),
          {DNNL_ARG_FROM, DNNL_ARG_TO},
          threads,
          true};
}

}  // namespace opweave::onednn
