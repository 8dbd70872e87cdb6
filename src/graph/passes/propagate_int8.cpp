// Exporters write a quantized layer as a floating one between `dequantize` and `quantize`. This
// pass remembers, for each dequantized value, the 8-bit values that it stands for: its Int8Source.
// An operator whose operands all have one becomes a quantized operator that reads those. Its result
// is still f32, until fuse_quantization makes it 8-bit.

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "core/layout/indices.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/pattern.hpp"
#include "ops/int8/quantized.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/quantized.hpp"

namespace opweave::graph {
namespace {

constexpr int kAbsent = QuantizedOperands::kAbsent;
/// The longest sums that cannot wrap around in the integer kernels' 32-bit accumulators, as the
/// graph's floating sums never would. An 8-bit value is at most 255 from its zero point.
constexpr std::int64_t kMostValuesInSum = std::numeric_limits<std::int32_t>::max() / 255;
constexpr std::int64_t kMostProductsInSum = kMostValuesInSum / 255;

/// The 8-bit values that an f32 value was dequantized from. `values` is a symbolic array of the new
/// function, while `scale` and `zero_point` are values of the old one.
struct Int8Source {
  Array values;
  ValueId scale;
  ValueId zero_point;
  /// The axis along which the scale or the zero point varies. Empty if both are per tensor.
  std::optional<int> axis;
};

using Int8Sources = std::unordered_map<ValueId, Int8Source>;

/// The rule's work on one node.
class Visit {
 public:
  Visit(Rewriter& r, const Node& node, Int8Sources& sources)
      : r_(r), node_(node), result_(node.outputs[0]), sources_(sources) {}

  void run() {
    if (!node_.epilogue.empty()) return;
    if (node_.is("quantize")) return stay_in_integers();
    if (r_.type(result_).dtype != DType::f32) return;
    if (node_.is("dequantize")) return note_source();
    if (node_.op == nullptr || node_.is("index_select") || node_.is("max_pool"))
      return select_in_integers();
    if (r_.is_constant(result_)) return;
    if (node_.is("conv") || node_.is("linear") || node_.is("matmul")) return multiply();
    if (node_.is("avg_pool") || node_.is("global_avg_pool") || is_mean_of_pixels())
      return average();
    for (const int side : {0, 1}) {
      if (node_.is("add") && add_to(node_.inputs[side], node_.inputs[1 - side])) return;
      if (node_.is("mul") && scale_sums(node_.inputs[side], node_.inputs[1 - side])) return;
    }
  }

 private:
  bool is_single(ValueId value) const { return value == kNone || r_.is_single(value); }

  /// The value's Int8Source, if it has one that is quantized per tensor or along `axis`. Otherwise
  /// null.
  const Int8Source* source_of(ValueId value, std::optional<int> axis = {}) const {
    const auto found = sources_.find(value);
    if (found == sources_.end()) return nullptr;
    return !found->second.axis || found->second.axis == axis ? &found->second : nullptr;
  }

  Quantized as_quantized(const Int8Source& source) {
    return {source.values, r_[source.scale], r_[source.zero_point]};
  }

  bool has_ordinary_scale(const Int8Source& source) {
    return r_.is_within(r_[source.scale], kOrdinaryScales);
  }

  void note_source() {
    const ValueId x = node_.inputs[0];
    if (!is_8_bit(r_.type(x).dtype)) return;
    Int8Source source{r_[x], node_.inputs[1], node_.inputs[2], {}};
    for (const ValueId parameter : {source.scale, source.zero_point}) {
      if (is_single(parameter)) continue;
      if (r_.type(parameter).shape.size() != 1) return;
      source.axis = wrap_axis(node_.settings<QuantizeOptions>().axis, source.values.rank());
    }
    sources_[result_] = source;
  }

  /// Views, `index_select` and `max_pool` only pick elements, so they can run on the 8-bit values,
  /// with the `dequantize` after them.
  void select_in_integers() {
    const auto found = sources_.find(node_.inputs[0]);
    if (found == sources_.end()) return;
    Int8Source source = found->second;
    if (source.axis) {
      if (!node_.is(views::Recipe::Kind::permute)) return;
      const Dims& axes = node_.view.dims;
      source.axis = static_cast<int>(std::ranges::find(axes, *source.axis) - axes.begin());
    }
    if (node_.is("max_pool") && !keeps_maxima(source)) return;
    std::vector<Array> operands = {source.values};
    if (node_.is("index_select")) operands.push_back(r_[node_.inputs[1]]);
    source.values = r_.replay(node_, operands);
    r_.replace(node_, dequantize(as_quantized(source), {source.axis.value_or(0)}));
    sources_[result_] = source;
  }

  /// Whether a max pool of the 8-bit values gives the same answer. A dilated window may hold only
  /// padding, and no 8-bit value stands for the -inf that it then gives.
  bool keeps_maxima(const Int8Source& source) {
    return node_.outputs[1] == kNone &&
           std::ranges::max(node_.settings<MaxPoolOptions>().dilation) == 1 &&
           has_ordinary_scale(source);
  }

  /// Whether the two scales are safe for the integer kernel. It multiplies them first, so their
  /// product has to be a normal number. It also never forms the dequantized operands, so those must
  /// not overflow in the original graph.
  bool scales_multiply(const Int8Source& x, const Int8Source& weights) {
    constexpr double kGreatest = kOrdinaryScales.greatest;
    return r_.is_within(r_[x.scale], {0, kGreatest}) &&
           r_.is_within(r_[weights.scale], {0, kGreatest}) &&
           r_.is_within(mul(r_[x.scale].astype(DType::f64), r_[weights.scale].astype(DType::f64)),
                        {kOrdinaryScales.least, kGreatest});
  }

  void multiply() {
    const int rank = r_.type(node_.inputs[1]).shape.size();
    const Int8Source* const x = source_of(node_.inputs[0]);
    const Int8Source* const w = source_of(node_.inputs[1], node_.is("matmul") ? rank - 1 : 0);
    // No fast kernel takes three spatial axes.
    if (x == nullptr || w == nullptr || rank < 2 || (node_.is("conv") && rank > 4)) return;
    const Sizes shape = sizes_of(w->values);
    const Size terms = node_.is("matmul") ? shape[rank - 2] : shape.from(1).product();
    if (terms > kMostProductsInSum || !scales_multiply(*x, *w)) return;
    const Array bias = node_.is("matmul") ? Array() : r_[node_.inputs[2]];
    Quantized weights = as_quantized(*w);
    if (node_.is("linear")) weights.values = weights.values.transpose();
    if (!node_.is("conv"))
      return r_.replace(node_, quantized_matmul(as_quantized(*x), weights, bias));
    const auto& options = OptionsView(node_.options).as<ConvOptions>();
    r_.replace(node_, r_.with_sizes(quantized_conv(as_quantized(*x), weights, bias, {}, options),
                                    node_.sizes));
  }

  /// Whether the node is a mean over H and W, which is how PyTorch's exporter writes a global
  /// average pool.
  bool is_mean_of_pixels() const {
    if (!node_.is("mean")) return false;
    const Sizes& shape = r_.type(node_.inputs[0]).shape;
    return shape.size() == 4 && identical(r_.type(result_).shape, {shape[0], shape[1], 1, 1}) &&
           shape.from(2).product() > 0;
  }

  void average() {
    const Int8Source* const x = source_of(node_.inputs[0]);
    if (x == nullptr) return;
    // No window has more values than one channel's plane, so the plane's size bounds the sum.
    const Sizes plane = sizes_of(x->values).from(2);
    if (plane.product() > kMostValuesInSum || !has_ordinary_scale(*x)) return;
    const bool is_global = !node_.is("avg_pool");
    const AvgPoolOptions options = is_global ? AvgPoolOptions{.kernel = plane.example()}
                                             : OptionsView(node_.options).as<AvgPoolOptions>();
    std::vector<SizeOption> sizes = node_.sizes;
    if (is_global && plane.is_symbolic()) sizes.push_back({"kernel", plane});
    r_.replace(node_, r_.with_sizes(quantized_avg_pool(as_quantized(*x), {}, options), sizes));
  }

  /// The quantized convolution or matmul that gives `value` in the new function, if more can be
  /// fused into it: `value` has the result's shape and no other consumer, and nothing follows the
  /// bias yet. Otherwise null.
  const Node* fusable_gemm(ValueId value) {
    if (r_.uses(value) != 1 || !same(r_.type(value).shape, r_.type(result_).shape)) return nullptr;
    const Node* const gemm = r_.new_producer(value);
    if (!is_quantized_gemm(gemm) || !gemm->epilogue.empty()) return nullptr;
    const QuantizedOperands o(*gemm->op);
    return gemm->inputs[o.residual.values] == kNone && gemm->inputs[o.product.scale] == kNone
               ? gemm
               : nullptr;
  }

  bool is_per_filter(ValueId value, const OpDef& gemm) const {
    const Sizes& shape = r_.type(result_).shape;
    return patterns::runs_along(r_.type(value).shape, shape, filter_axis(gemm, shape.size()));
  }

  Array as_list(ValueId value) { return reshape(r_[value], {r_.type(value).shape.product()}); }

  bool add_to(ValueId x, ValueId other) {
    const Int8Source* const addend = source_of(other);
    if (const Int8Source* const first = source_of(x); first != nullptr && addend != nullptr) {
      if (!same(r_.type(x), r_.type(result_))) return false;
      r_.replace(node_, quantized_add(as_quantized(*first), as_quantized(*addend)));
      return true;
    }
    const Node* const gemm = fusable_gemm(x);
    if (gemm == nullptr) return false;
    const QuantizedOperands o(*gemm->op);
    if (gemm->inputs[o.bias] == kNone && r_.is_constant(other) && is_per_filter(other, *gemm->op)) {
      r_.replace(node_, r_.with_inputs(x, {{o.bias, as_list(other)}}));
      return true;
    }
    if (addend == nullptr) return false;
    const auto [values, scale, zero_point] = as_quantized(*addend);
    r_.replace(node_, r_.with_inputs(x, {{o.residual.values, values},
                                         {o.residual.scale, scale},
                                         {o.residual.zero_point, zero_point}}));
    return true;
  }

  /// With dynamic quantization, exporters cast a GEMM's i32 sums to f32 and multiply them by both
  /// scales. This moves those scales into the quantized operator.
  bool scale_sums(ValueId x, ValueId factor) {
    const Node* const cast = r_.made_by(x, "cast");
    if (cast == nullptr || r_.uses(x) != 1 || r_.type(cast->inputs[0]).dtype != DType::i32)
      return false;
    const Node* const gemm = fusable_gemm(cast->inputs[0]);
    if (gemm == nullptr || (!is_single(factor) && !is_per_filter(factor, *gemm->op))) return false;
    const QuantizedOperands o(*gemm->op);
    Array x_scale = Array::from_values<float>({}, {1});
    if (const Node* const both = r_.made_by(factor, "mul")) {
      const int side = is_single(both->inputs[0]) ? 0 : is_single(both->inputs[1]) ? 1 : kAbsent;
      if (side != kAbsent) {
        x_scale = r_[both->inputs[side]];
        factor = both->inputs[1 - side];
      }
    }
    r_.replace(node_, r_.with_inputs(cast->inputs[0],
                                     {{o.x.scale, x_scale}, {o.weights.scale, as_list(factor)}}));
    return true;
  }

  Array requantized(const Int8Source& source) {
    const ValueId scale = node_.inputs[1];
    const ValueId zero_point = node_.inputs[2];
    if (source.scale == scale && source.zero_point == zero_point && has_ordinary_scale(source))
      return source.values;
    return requantize(as_quantized(source), {r_[scale], r_[zero_point]});
  }

  /// Replaces a `quantize` of dequantized values, or of a concat of such, with work on the 8-bit
  /// values alone.
  void stay_in_integers() {
    if (!is_single(node_.inputs[1]) || !is_single(node_.inputs[2])) return;
    const ValueId x = node_.inputs[0];
    if (const Int8Source* const source = source_of(x))
      return r_.replace(node_, requantized(*source));
    const Node* const joined = r_.made_by(x, "concat");
    if (joined == nullptr || !std::ranges::all_of(joined->inputs, [&](ValueId part) {
          return source_of(part) != nullptr;
        }))
      return;
    std::vector<Array> parts;
    parts.reserve(joined->inputs.size());
    for (const ValueId part : joined->inputs) parts.push_back(requantized(*source_of(part)));
    r_.replace(node_, r_.replay(*joined, parts));
  }

  Rewriter& r_;
  const Node& node_;
  ValueId result_;
  Int8Sources& sources_;
};

}  // namespace

bool is_quantized_gemm(const Node* node) {
  return node != nullptr && (node->is("quantized_conv") || node->is("quantized_matmul"));
}

Rewriter::Rule propagate_int8() {
  return [sources = Int8Sources()](Rewriter& r, const Node& node) mutable {
    Visit(r, node, sources).run();
  };
}

}  // namespace opweave::graph
