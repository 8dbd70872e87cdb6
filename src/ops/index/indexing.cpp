#include "opweave/ops/indexing.hpp"

#include <algorithm>

#include "ops/define.hpp"
#include "ops/index/selection.hpp"
#include "ops/shaped.hpp"

namespace opweave {
namespace {

Specs infer_read(const Problem& p) { return {Spec{p.input(0).dtype(), selection_of(p).items}}; }

Specs infer_read_backward(const Problem& p) {
  const Selection selection = selection_of(p);
  Expect(p, 0).floating().shape(selection.items);
  return {Spec{p.input(0).dtype(), selection.table}};
}

Specs infer_write(const Problem& p) {
  const Selection selection = selection_of(p);
  const Shape& shape = p.input(selection.source).shape();
  const Expect source = Expect(p, selection.source).dtype_of(0);
  if (p.op->name == "index_put") {
    source.broadcasts_to(selection.items);
  } else if (!selection.per_element) {
    source.shape(selection.items);
  } else if (!shape.empty() && !std::ranges::equal(shape, selection.items, std::greater_equal())) {
    source.wrong_shape("at least ", selection.items, ", or no axes");
  }
  return {spec_of(p.input(0))};
}

Specs infer_write_backward(const Problem& p) {
  Expect(p, 0).floating();
  return {spec_of(p.input(0)), Spec{p.input(0).dtype(), selection_of(p).items}};
}

Specs infer_reduce(const Problem& p) {
  const Selection selection = selection_of(p);
  Expect(p, selection.source).dtype_of(0).shape(selection.items);
  if (p.input(0).dtype() == DType::boolean &&
      p.options<ScatterReduceOptions>().reduction == ScatterReducer::mean)
    Expect(p, 0).wrong_dtype("numbers for a mean");
  return {spec_of(p.input(0))};
}

Specs infer_reduce_backward(const Problem& p) {
  Expect(p, 0).floating();
  Expect(p, 1).dtype_of(0).shape(p.input(0).shape());
  return {infer_reduce(p)[0], spec_of(p.input(3))};
}

Schema reduce_schema() {
  using O = ScatterReduceOptions;
  return schema_of(field("axis", &O::axis), field("reduction", &O::reduction),
                   field("include_self", &O::include_self));
}

Schema index_schema() { return schema_of(field("axis", &IndexOptions::axis)); }

Schema index_backward_schema() { return Shaped<IndexOptions>::schema(index_schema()); }

Schema embedding_schema() {
  return schema_of(field("padding_index", &EmbeddingOptions::padding_index));
}

Schema scatter_schema() {
  return schema_of(field("axis", &ScatterOptions::axis),
                   field("reduction", &ScatterOptions::reduction));
}

OpDef read_backward(const std::string& forward, const std::string& table, Schema options) {
  return {.name = forward + "_backward",
          .summary = text("The gradient of ", forward, "."),
          .inputs = {{"grad"}, {"indices"}},
          .outputs = {{"grad_" + table}},
          .options = std::move(options),
          .infer = infer_read_backward};
}

OpDef write_backward(const std::string& forward, Schema options) {
  return {.name = forward + "_backward",
          .summary = text("The gradients of ", forward, "."),
          .inputs = {{"grad"}, {"indices"}},
          .outputs = {{"grad_x"}, {"grad_source"}},
          .options = std::move(options),
          .infer = infer_write_backward};
}

template <OpName name>
ScatterGradients<Array> call_write_backward(const Array& grad, const Array& indices,
                                            OptionsView options,
                                            const ScatterGradients<Output>& out) {
  auto [x, source] = call_for_all<name>({grad, indices}, options, {out.x, out.source});
  return {std::move(x), std::move(source)};
}

/// Joins the inputs into one list on the stack, so that a call with a cached plan allocates
/// nothing.
template <OpName name>
Array call_with_indices(std::initializer_list<Array> first, std::span<const Array> indices,
                        OptionsView options, const Output& out) {
  const OpDef& op = op_named<name>();
  if (indices.size() > kMaxRank) {
    fail(ErrorCode::invalid_argument, op.name, ": got ", indices.size(),
         " arrays of indices, expected at most one for each axis");
  }
  std::array<Array, 2 + kMaxRank> inputs;
  const auto end = std::ranges::copy(indices, std::ranges::copy(first, inputs.begin()).out).out;
  Array result;
  invoke({op, {inputs.begin(), end}, options, {&out, 1}}, {&result, 1});
  return result;
}

}  // namespace

std::span<const std::string_view> choices(ScatterReduction) {
  static constexpr std::string_view kNames[] = {"none", "add"};
  return kNames;
}

std::span<const std::string_view> choices(ScatterReducer) {
  static constexpr std::string_view kNames[] = {"sum", "prod", "mean", "amax", "amin"};
  return kNames;
}

std::vector<OpDef> index_operators() {
  return {
      {.name = "embedding",
       .summary =
           "The rows of weights [N, D] that indices picks. The padding row gets no gradient.",
       .inputs = {{"weights"}, {"indices"}},
       .outputs = {{"out"}},
       .options = embedding_schema(),
       .infer = infer_read},
      read_backward("embedding", "weights",
                    Shaped<EmbeddingOptions>::schema(embedding_schema(), "weights_shape")),
      {.name = "gather",
       .summary = "For each index, the element of x that it picks along an axis.",
       .inputs = {{"x"}, {"indices"}},
       .outputs = {{"out"}},
       .options = index_schema(),
       .infer = infer_read},
      read_backward("gather", "x", index_backward_schema()),
      {.name = "index_select",
       .summary = "The slices of x that indices picks along an axis, whose place its axes take.",
       .inputs = {{"x"}, {"indices"}},
       .outputs = {{"out"}},
       .options = index_schema(),
       .infer = infer_read},
      read_backward("index_select", "x", index_backward_schema()),
      {.name = "index",
       .summary =
           "Advanced indexing by broadcast arrays of indices, on consecutive axes from axis on.",
       .inputs = {{"x"}, {"indices", Arity::many}},
       .outputs = {{"out"}},
       .options = index_schema(),
       .infer = infer_read},
      {.name = "scatter",
       .summary = "x, with source put or added where gather would read.",
       .inputs = {{"x"}, {"indices"}, {"source"}},
       .outputs = {{"out"}},
       .options = scatter_schema(),
       .infer = infer_write},
      write_backward("scatter", scatter_schema()),
      {.name = "scatter_reduce",
       .summary = "x, with each element reduced together with those that scatter would put there.",
       .inputs = {{"x"}, {"indices"}, {"source"}},
       .outputs = {{"out"}},
       .options = reduce_schema(),
       .infer = infer_reduce},
      {.name = "scatter_reduce_backward",
       .summary = "The gradients of scatter_reduce.",
       .inputs = {{"grad"}, {"x"}, {"indices"}, {"source"}},
       .outputs = {{"grad_x"}, {"grad_source"}},
       .options = reduce_schema(),
       .infer = infer_reduce_backward},
      {.name = "index_copy",
       .summary = "x, with source put where index_select would read.",
       .inputs = {{"x"}, {"indices"}, {"source"}},
       .outputs = {{"out"}},
       .options = index_schema(),
       .infer = infer_write},
      write_backward("index_copy", index_schema()),
      {.name = "index_add",
       .summary = "x, with source added where index_select would read.",
       .inputs = {{"x"}, {"indices"}, {"source"}},
       .outputs = {{"out"}},
       .options = index_schema(),
       .infer = infer_write},
      write_backward("index_add", index_schema()),
      {.name = "index_put",
       .summary = "x, with source broadcast and put or added where index would read.",
       .inputs = {{"x"}, {"source"}, {"indices", Arity::many}},
       .outputs = {{"out"}},
       .options = scatter_schema(),
       .infer = infer_write},
  };
}

Array embedding(const Array& weights, const Array& indices, const EmbeddingOptions& options,
                const Output& out) {
  return call<"embedding">({weights, indices}, options, out);
}

Array embedding_backward(const Array& grad, const Array& indices, const Shape& weights_shape,
                         const EmbeddingOptions& options, const Output& out) {
  return call<"embedding_backward">({grad, indices},
                                    Shaped<EmbeddingOptions>{options, weights_shape}, out);
}

Array gather(const Array& x, const Array& indices, const IndexOptions& options, const Output& out) {
  return call<"gather">({x, indices}, options, out);
}

Array gather_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                      const IndexOptions& options, const Output& out) {
  return call<"gather_backward">({grad, indices}, Shaped<IndexOptions>{options, x_shape}, out);
}

Array index_select(const Array& x, const Array& indices, const IndexOptions& options,
                   const Output& out) {
  return call<"index_select">({x, indices}, options, out);
}

Array index_select_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                            const IndexOptions& options, const Output& out) {
  return call<"index_select_backward">({grad, indices}, Shaped<IndexOptions>{options, x_shape},
                                       out);
}

Array index(const Array& x, std::span<const Array> indices, const IndexOptions& options,
            const Output& out) {
  return call_with_indices<"index">({x}, indices, options, out);
}

Array scatter(const Array& x, const Array& indices, const Array& source,
              const ScatterOptions& options, const Output& out) {
  return call<"scatter">({x, indices, source}, options, out);
}

ScatterGradients<Array> scatter_backward(const Array& grad, const Array& indices,
                                         const ScatterOptions& options,
                                         const ScatterGradients<Output>& out) {
  return call_write_backward<"scatter_backward">(grad, indices, options, out);
}

Array scatter_reduce(const Array& x, const Array& indices, const Array& source,
                     const ScatterReduceOptions& options, const Output& out) {
  return call<"scatter_reduce">({x, indices, source}, options, out);
}

ScatterGradients<Array> scatter_reduce_backward(const Array& grad, const Array& x,
                                                const Array& indices, const Array& source,
                                                const ScatterReduceOptions& options,
                                                const ScatterGradients<Output>& out) {
  auto [of_x, of_source] = call_for_all<"scatter_reduce_backward">({grad, x, indices, source},
                                                                   options, {out.x, out.source});
  return {std::move(of_x), std::move(of_source)};
}

Array index_copy(const Array& x, const Array& indices, const Array& source,
                 const IndexOptions& options, const Output& out) {
  return call<"index_copy">({x, indices, source}, options, out);
}

ScatterGradients<Array> index_copy_backward(const Array& grad, const Array& indices,
                                            const IndexOptions& options,
                                            const ScatterGradients<Output>& out) {
  return call_write_backward<"index_copy_backward">(grad, indices, options, out);
}

Array index_add(const Array& x, const Array& indices, const Array& source,
                const IndexOptions& options, const Output& out) {
  return call<"index_add">({x, indices, source}, options, out);
}

ScatterGradients<Array> index_add_backward(const Array& grad, const Array& indices,
                                           const IndexOptions& options,
                                           const ScatterGradients<Output>& out) {
  return call_write_backward<"index_add_backward">(grad, indices, options, out);
}

Array index_put(const Array& x, const Array& source, std::span<const Array> indices,
                const ScatterOptions& options, const Output& out) {
  return call_with_indices<"index_put">({x, source}, indices, options, out);
}

}  // namespace opweave
