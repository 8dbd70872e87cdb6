#include "backends/cuda/cudnn/attention/operands.hpp"

#include <algorithm>

#include "backends/common/attention/rules.hpp"
#include "backends/common/strided_operands.hpp"
#include "backends/cuda/device/seeds.hpp"
#include "core/checked.hpp"
#include "core/layout/views.hpp"
#include "opweave/ops/attention.hpp"

namespace opweave::cudnn {
namespace {

Tensor row_major(DType dtype, const Shape& shape) {
  return dense_tensor(dtype, shape, Dims::iota(4));
}

/// The tensor for a stack of this shape, if cuDNN can read its rows as aligned vectors.
std::optional<Tensor> as_tensor(const passes::Stack& stack, DType dtype, const Shape& shape,
                                int alignment) {
  if (alignment < kMaxAlignment || stack.strides[3] != 1) return std::nullopt;
  Tensor tensor = row_major(dtype, shape);
  for (int axis = 0; axis < 3; ++axis) {
    if (shape[axis] == 1) continue;
    const std::int64_t stride = tensor.strides[axis] = stack.strides[axis];
    if (stride <= 0 || stride % passes::kVectorSize != 0) return std::nullopt;
  }
  return tensor;
}

passes::Copies bound(const std::vector<AttentionStaging::Copy>& list,
                     const passes::Sequences& sequences, const Arguments& a) {
  passes::Copies copies{sequences};
  for (const auto& [extent, from, to] : list) {
    passes::Copy& copy = copies.copies[copies.count++] = extent;
    copy.from = from.in(a);
    copy.to = to.in(a);
  }
  return copies;
}

}  // namespace

passes::Sequences AttentionStaging::sequences_in(const Arguments& a) const {
  return {sequences.batch, sequences.band, lengths.in(a)};
}

void AttentionStaging::stage_inputs(const Arguments& a) const {
  passes::Copies copies = bound(inputs, sequences_in(a), a);
  copies.query_lengths = query_lengths.in<std::int32_t>(a);
  copies.key_lengths = key_lengths.in<std::int32_t>(a);
  passes::copy(copies, cuda::stream_for(a));
  if (bias) {
    passes::Bias job = *bias;
    job.sequences = copies.sequences;
    job.mask = mask.in(a);
    job.data = bias_part.in(a);
    passes::write_bias(job, cuda::stream_for(a));
  }
  if (dropout) {
    using Pass = cuda::RandomCall::Pass;
    const auto& o = a.options.as<AttentionOptions>();
    passes::Dropout job = *dropout;
    job.sequences = copies.sequences;
    job.mask = cuda::device_mask(a, o.dropout,
                                 {o.seed, o.offset, is_backward ? Pass::backward : Pass::forward});
    job.data = kept.part.in(a);
    passes::write_dropout_mask(job, cuda::stream_for(a));
  }
}

void AttentionStaging::deliver_outputs(const Arguments& a) const {
  passes::copy(bound(outputs, sequences_in(a), a), cuda::stream_for(a));
}

AttentionOperands::AttentionOperands(const Problem& problem, const AttentionScheme& scheme,
                                     Recipe& recipe)
    : problem_(problem),
      scheme_(scheme),
      plan_(recipe.plan),
      bound_(recipe.graphs.emplace_back()),
      staging_{.sequences = {scheme.batch, attention_band(scheme.geometry)},
               .is_backward = scheme.query > 0} {
  if (problem.has(scheme.mask)) staging_.mask = {view(plan_.inputs[scheme.mask]), scheme.mask};
  if (const std::optional<int> i = scheme.geometry.lengths) {
    read_lengths_densely(scheme.geometry, plan_);
    const Descriptor& lengths = plan_.inputs[*i];
    staging_.lengths = {{nullptr, element_of(lengths.dtype()), {lengths.size() > 1 ? 1 : 0}}, *i};
  }
}

passes::Stack AttentionOperands::view(Descriptor& d) const {
  Shape shape = d.shape();
  while (shape.size() < 4) shape.insert(0, 1);
  const int batch_axes = shape.size() - 3;
  Shape merged = shape.from(batch_axes);
  merged.insert(0, shape.first(batch_axes).product());
  d = without_blocks(d);
  if (!views::reshape(d, merged)) d = {d.dtype(), d.shape()};
  const Dims strides = views::reshape(d, merged)->descriptor.strides();
  passes::Stack stack{nullptr, element_of(d.dtype())};
  for (int axis = 0; axis < 4; ++axis) stack.strides[axis] = merged[axis] == 1 ? 0 : strides[axis];
  return stack;
}

Shape AttentionOperands::padded_shape(Rows rows, std::int64_t columns) const {
  if (rows == Rows::queries) return {scheme_.batch, scheme_.heads, scheme_.padded_queries, columns};
  return {scheme_.batch, scheme_.geometry.key_heads, scheme_.padded_keys, columns};
}

passes::Copy AttentionOperands::extent(Rows rows, std::int64_t columns, bool padded) const {
  const Shape shape = padded_shape(rows, columns);
  const std::int64_t valid = rows == Rows::keys ? scheme_.geometry.keys : scheme_.geometry.queries;
  return {{}, {}, shape[1], padded ? shape[2] : valid, columns, valid, rows == Rows::keys};
}

// What lies past a sequence's length may be NaN, which cuDNN would multiply by a weight of zero,
// and the gradients there must be zeros. So with lengths, the keys' operands are always copied.
std::optional<Tensor> AttentionOperands::in_place(const passes::Stack& stack, Rows rows,
                                                  std::int64_t columns, int alignment) const {
  const Shape shape = padded_shape(rows, columns);
  if (shape[2] != extent(rows, columns, false).rows ||
      (rows == Rows::keys && scheme_.geometry.lengths))
    return std::nullopt;
  return as_tensor(stack, scheme_.dtype, shape, alignment);
}

AttentionOperands::Operand AttentionOperands::in_workspace(DType dtype, const Shape& shape) {
  const Tensor tensor = row_major(dtype, shape);
  PlacedStack placed{.stack = {nullptr, element_of(dtype)},
                     .part = {plan_, checked_mul(shape.product(), size_of(dtype))}};
  std::ranges::copy(tensor.strides, placed.stack.strides);
  return {bound_.located(tensor, [part = placed.part](const Arguments& a) { return part.in(a); }),
          placed};
}

AttentionOperands::Operand AttentionOperands::scratch(DType dtype, std::int64_t columns) {
  return in_workspace(dtype, padded_shape(Rows::queries, columns));
}

AttentionOperands::Operand AttentionOperands::input(int i, Rows rows, float factor) {
  const PlacedStack given{view(plan_.inputs[i]), i};
  const std::int64_t columns = problem_.input(i).shape().back();
  const auto tensor = in_place(given.stack, rows, columns, input_alignment(problem_, plan_, i));
  if (tensor && factor == 1) return {bound_.input(problem_, plan_, i, *tensor), given};
  const Operand padded = in_workspace(scheme_.dtype, padded_shape(rows, columns));
  passes::Copy copy = extent(rows, columns, true);
  copy.factor = factor;
  staging_.inputs.push_back({copy, given, padded.given});
  return {padded.tensor, given};
}

AttentionOperands::Operand AttentionOperands::output(int i, Rows rows, std::int64_t columns,
                                                     int model) {
  if (!problem_.wants(i)) return {in_workspace(scheme_.dtype, padded_shape(rows, columns)).tensor};
  write_like_input(problem_, plan_, i, model);
  plan_.outputs[i] = {plan_.outputs[i].descriptor};
  const PlacedStack given{.stack = view(plan_.outputs[i].descriptor), .output = i};
  if (const auto tensor =
          in_place(given.stack, rows, columns, output_alignment(problem_, plan_, i)))
    return {bound_.output(problem_, plan_, i, *tensor), given};
  const Operand padded = in_workspace(scheme_.dtype, padded_shape(rows, columns));
  staging_.outputs.push_back({extent(rows, columns, false), padded.given, given});
  return {padded.tensor, given};
}

TensorId AttentionOperands::bias(bool whole) {
  const bool has_mask = problem_.has(scheme_.mask);
  const bool holds_band = scheme_.bias_holds_band;
  if (!has_mask && !holds_band) return kAbsent;
  const passes::Stack& mask = staging_.mask.stack;
  const DType given = has_mask ? problem_.input(scheme_.mask).dtype() : DType::boolean;
  const DType dtype = is_floating(given) ? given : scheme_.dtype;
  const bool by_batch =
      whole || mask.strides[0] != 0 || (holds_band && staging_.lengths.stack.strides[0] != 0);
  const bool by_row = whole || holds_band || mask.strides[2] != 0;
  const Shape shape = {by_batch ? scheme_.batch : 1,
                       whole || mask.strides[1] != 0 ? scheme_.heads : 1,
                       by_row ? scheme_.padded_queries : 1, scheme_.padded_keys};
  // cuDNN wants a row for each query, which may all be the same memory.
  const auto for_each_query = [&](Tensor tensor) {
    if (!by_row) tensor.strides[2] = 0;
    tensor.shape[2] = scheme_.padded_queries;
    return tensor;
  };

  const AttentionGeometry& g = scheme_.geometry;
  if (is_floating(given) && !holds_band && !g.lengths && shape[3] == g.keys &&
      (!by_row || shape[2] == g.queries)) {
    const int alignment = input_alignment(problem_, plan_, scheme_.mask);
    if (const std::optional<Tensor> tensor = as_tensor(mask, dtype, shape, alignment))
      return bound_.input(problem_, plan_, scheme_.mask, for_each_query(*tensor));
  }
  staging_.bias = {{},       {},       nullptr,  element_of(dtype), shape[0],
                   shape[1], shape[2], shape[3], holds_band};
  staging_.bias_part = {plan_, checked_mul(shape.product(), size_of(dtype))};
  return bound_.located(for_each_query(row_major(dtype, shape)),
                        [part = staging_.bias_part](const Arguments& a) { return part.in(a); });
}

std::vector<TensorId> AttentionOperands::settings(bool whole_bias) {
  std::vector<TensorId> tensors = {bound_.constant(scheme_.geometry.scale), bias(whole_bias)};
  for (WorkspacePart* part : {&staging_.query_lengths, &staging_.key_lengths}) {
    const Operand lengths =
        scheme_.passes_lengths ? in_workspace(DType::i32, {scheme_.batch, 1, 1, 1}) : Operand();
    *part = lengths.given.part;
    tensors.push_back(lengths.tensor);
  }
  if (scheme_.dropout == 0) {
    tensors.insert(tensors.end(), 3, kAbsent);
    return tensors;
  }
  // cuDNN's own generator rounds the probability to sixteenths, which would turn the usual 0.1 into
  // something else. Our mask also lets any other kernel compute the same call's gradients.
  const Operand kept = scratch(scheme_.dtype, scheme_.padded_keys);
  staging_.kept = kept.given;
  staging_.dropout = {{},
                      {},
                      nullptr,
                      element_of(scheme_.dtype),
                      scheme_.heads,
                      scheme_.padded_queries,
                      scheme_.padded_keys};
  // The backward recipe applies the scale's inverse itself.
  tensors.insert(tensors.end(), {kept.tensor, bound_.constant(1 / (1 - scheme_.dropout)),
                                 staging_.is_backward ? bound_.constant(1) : kAbsent});
  return tensors;
}

}  // namespace opweave::cudnn
