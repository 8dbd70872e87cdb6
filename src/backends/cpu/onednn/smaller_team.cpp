#include "backends/cpu/onednn/smaller_team.hpp"

#include <algorithm>

#include "core/system/fork_safety.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::onednn {
namespace {

using Original = dnnl::primitive_desc_base;

dnnl::primitive_desc describe_convolution(const Original& o, const Desc& weights) {
  const dnnl::primitive_attr attr = o.get_primitive_attr();
  const dnnl::algorithm algorithm = o.get_algorithm();
  const dnnl::memory::dims strides = o.get_strides();
  const dnnl::memory::dims gaps = o.get_dilations();
  const dnnl::memory::dims before = o.get_padding_l();
  const dnnl::memory::dims after = o.get_padding_r();
  const auto forward = [&](dnnl::prop_kind kind, const Desc& source, const Desc& filters,
                           const Desc& bias, const Desc& target) {
    return dnnl::convolution_forward::primitive_desc(engine(), kind, algorithm, source, filters,
                                                     bias, target, strides, gaps, before, after,
                                                     attr);
  };
  const auto hint = [&](const Desc& source) {
    const Desc any(weights.get_dims(), weights.get_data_type(), dnnl::memory::format_tag::any);
    return forward(dnnl::prop_kind::forward_training, source, any, {}, o.diff_dst_desc(0));
  };
  switch (o.get_prop_kind()) {
    case dnnl::prop_kind::backward_data:
      return dnnl::convolution_backward_data::primitive_desc(
          engine(), algorithm, o.diff_src_desc(0), weights, o.diff_dst_desc(0), strides, gaps,
          before, after, hint(o.diff_src_desc(0)), attr);
    case dnnl::prop_kind::backward_weights:
      return dnnl::convolution_backward_weights::primitive_desc(
          engine(), algorithm, o.src_desc(0), weights, o.diff_weights_desc(1), o.diff_dst_desc(0),
          strides, gaps, before, after, hint(o.src_desc(0)), attr);
    default:
      return forward(o.get_prop_kind(), o.src_desc(0), weights, o.weights_desc(1), o.dst_desc(0));
  }
}

/// Describes the original's operation again, with the same layouts except for `weights`.
Original describe_again(const Original& o, const Desc& weights) {
  using Kind = dnnl::primitive::kind;
  const dnnl::primitive_attr attr = o.get_primitive_attr();
  switch (o.get_kind()) {
    case Kind::convolution: return describe_convolution(o, weights);
    case Kind::matmul:
      return dnnl::matmul::primitive_desc(engine(), o.src_desc(0), weights, o.weights_desc(1),
                                          o.dst_desc(0), attr);
    case Kind::reorder:
      return dnnl::reorder::primitive_desc(engine(), o.src_desc(0), engine(), o.dst_desc(0), attr);
    case Kind::batch_normalization: {
      unsigned flags = 0;
      dnnl::error::wrap_c_api(dnnl_primitive_desc_query(o.get(), dnnl_query_flags, 0, &flags),
                              "could not read a primitive's flags");
      return dnnl::batch_normalization_forward::primitive_desc(
          engine(), o.get_prop_kind(), o.src_desc(0), o.dst_desc(0), o.get_epsilon(),
          static_cast<dnnl::normalization_flags>(flags), attr);
    }
    default: fail(ErrorCode::internal, o.impl_info_str(), " needs all the threads of its plan");
  }
}

/// Keeps the layout of the weights, unless only another implementation would take it: that one
/// might be oneDNN's reference code.
Original describe_for_current_team(const Original& original, const Desc& weights) {
  if (weights.is_zero()) return describe_again(original, weights);
  try {
    Original same = describe_again(original, weights);
    if (std::string_view(same.impl_info_str()) == original.impl_info_str()) return same;
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented) throw;
  }
  return describe_again(
      original, {weights.get_dims(), weights.get_data_type(), dnnl::memory::format_tag::any});
}

}  // namespace

SmallerTeam::SmallerTeam(const Original& original, const std::vector<int>& arguments,
                         std::int64_t workspace, int threads)
    : threads_(threads),
      writes_weights_(std::ranges::count(arguments, DNNL_ARG_DIFF_WEIGHTS) > 0),
      data_(arguments.size()) {
  const auto no_forks = hold_off_forks();
  const kernels::ThreadCount count(threads);
  const int weights = writes_weights_ ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
  weights_argument_ = std::ranges::find(arguments, weights) - arguments.begin();
  const auto weights_of = [&](const Original& desc) {
    return weights_argument_ < arguments.size() ? desc.query_md(dnnl::query::exec_arg_md, weights)
                                                : Desc();
  };

  const Desc given = weights_of(original);
  const Original desc = describe_for_current_team(original, given);
  std::int64_t needed = primitive_.emplace(desc, arguments, threads, true).workspace();
  if (const Desc wanted = weights_of(desc); wanted != given) {
    reorder_ = writes_weights_ ? reorder(wanted, given, threads) : reorder(given, wanted, threads);
    weights_ = Storage::allocate(static_cast<std::int64_t>(wanted.get_size()));
    needed = std::max(needed, reorder_->workspace());
  }
  if (needed > workspace) workspace_ = Storage::allocate(needed);
}

void SmallerTeam::run(std::span<const void* const> data, void* workspace) {
  if (workspace_) workspace = workspace_.data();
  if (!reorder_) return primitive_->run(data, workspace, state_);
  std::ranges::copy(data.first(data_.size()), data_.begin());
  const void* const given = std::exchange(data_[weights_argument_], weights_.data());
  if (!writes_weights_) reorder_->run({given, weights_.data()}, workspace, state_);
  primitive_->run(data_, workspace, state_);
  if (writes_weights_) reorder_->run({weights_.data(), given}, workspace, state_);
}

}  // namespace opweave::onednn
