// Exporters write a quantized layer as a floating one between `dequantize` and `quantize`. Each
// real value keeps a twin, the 8-bit values that it stands for, and an operator whose operands all
// have twins reads those. Its result is f32 for now: fuse_quantization makes it 8-bit.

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
/// The integer kernels sum in 32 bits, where real numbers would not wrap around. A value is at most
/// 255 from its zero point.
constexpr std::int64_t kMostValuesInSum = std::numeric_limits<std::int32_t>::max() / 255;
constexpr std::int64_t kMostProductsInSum = kMostValuesInSum / 255;

struct Twin {
  Array values;
  ValueId scale;
  ValueId zero_point;
  /// Along which the scale or the zero point varies.
  std::optional<int> axis;
};

using Twins = std::unordered_map<ValueId, Twin>;

/// The rule's work on one node.
class Visit {
 public:
  Visit(Rewriter& r, const Node& node, Twins& twins)
      : r_(r), node_(node), result_(node.outputs[0]), twins_(twins) {}

  void run() {
    if (!node_.epilogue.empty()) return;
    if (node_.is("quantize")) return stay_in_integers();
    if (r_.spec(result_).dtype != DType::f32) return;
    if (node_.is("dequantize")) return note_twin();
    if (node_.op == nullptr || node_.is("index_select") || node_.is("max_pool")) return move_twin();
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
  bool is_single(ValueId value) const {
    return value == kNone || r_.spec(value).shape.product() == 1;
  }

  /// Null unless the value has a twin that varies along this axis at most.
  const Twin* twin_of(ValueId value, std::optional<int> axis = {}) const {
    const auto found = twins_.find(value);
    if (found == twins_.end()) return nullptr;
    return !found->second.axis || found->second.axis == axis ? &found->second : nullptr;
  }

  Quantized whole(const Twin& twin) { return {twin.values, r_[twin.scale], r_[twin.zero_point]}; }

  bool has_ordinary_scale(const Twin& twin) {
    return r_.is_within(r_[twin.scale], kOrdinaryScales);
  }

  void note_twin() {
    const ValueId x = node_.inputs[0];
    if (!is_8_bit(r_.spec(x).dtype)) return;
    Twin twin{r_[x], node_.inputs[1], node_.inputs[2], {}};
    for (const ValueId parameter : {twin.scale, twin.zero_point}) {
      if (is_single(parameter)) continue;
      if (r_.spec(parameter).shape.size() != 1) return;
      twin.axis = wrap_axis(node_.settings<QuantizeOptions>().axis, twin.values.rank());
    }
    twins_[result_] = twin;
  }

  /// These only pick elements.
  void move_twin() {
    const auto found = twins_.find(node_.inputs[0]);
    if (found == twins_.end()) return;
    Twin twin = found->second;
    if (twin.axis) {
      if (!node_.is(views::Recipe::Kind::permute)) return;
      const Dims& axes = node_.view.dims;
      twin.axis = static_cast<int>(std::ranges::find(axes, *twin.axis) - axes.begin());
    }
    if (node_.is("max_pool") && !keeps_maxima(twin)) return;
    std::vector<Array> operands = {twin.values};
    if (node_.is("index_select")) operands.push_back(r_[node_.inputs[1]]);
    twin.values = r_.again(node_, operands);
    r_.replace(node_, dequantize(whole(twin), {twin.axis.value_or(0)}));
    twins_[result_] = twin;
  }

  /// A dilated window may hold only padding, and no 8-bit value stands for -inf.
  bool keeps_maxima(const Twin& twin) {
    return node_.outputs[1] == kNone &&
           std::ranges::max(node_.settings<MaxPoolOptions>().dilation) == 1 &&
           has_ordinary_scale(twin);
  }

  /// The kernel multiplies the two scales first, so their product has to be a normal number. It
  /// also never forms the real factors, so none of those may overflow in the graph.
  bool scales_multiply(const Twin& x, const Twin& weights) {
    constexpr double kGreatest = kOrdinaryScales.greatest;
    return r_.is_within(r_[x.scale], {0, kGreatest}) &&
           r_.is_within(r_[weights.scale], {0, kGreatest}) &&
           r_.is_within(mul(r_[x.scale].astype(DType::f64), r_[weights.scale].astype(DType::f64)),
                        {kOrdinaryScales.least, kGreatest});
  }

  void multiply() {
    const int rank = r_.spec(node_.inputs[1]).shape.size();
    const Twin* const x = twin_of(node_.inputs[0]);
    const Twin* const w = twin_of(node_.inputs[1], node_.is("matmul") ? rank - 1 : 0);
    // No fast kernel takes three spatial axes.
    if (x == nullptr || w == nullptr || rank < 2 || (node_.is("conv") && rank > 4)) return;
    const Shape& shape = w->values.shape();
    const std::int64_t terms = node_.is("matmul") ? shape[rank - 2] : shape.from(1).product();
    if (terms > kMostProductsInSum || !scales_multiply(*x, *w)) return;
    const Array bias = node_.is("matmul") ? Array() : r_[node_.inputs[2]];
    Quantized weights = whole(*w);
    if (node_.is("linear")) weights.values = weights.values.transpose();
    r_.replace(node_, node_.is("conv") ? quantized_conv(whole(*x), weights, bias, {},
                                                        node_.settings<ConvOptions>())
                                       : quantized_matmul(whole(*x), weights, bias));
  }

  /// PyTorch's exporter writes a global pool so.
  bool is_mean_of_pixels() const {
    if (!node_.is("mean")) return false;
    const Shape& shape = r_.spec(node_.inputs[0]).shape;
    return shape.size() == 4 && shape.product() > 0 &&
           r_.spec(result_).shape == Shape{shape[0], shape[1], 1, 1};
  }

  void average() {
    const Twin* const x = twin_of(node_.inputs[0]);
    if (x == nullptr) return;
    const AvgPoolOptions options = node_.is("avg_pool")
                                       ? node_.settings<AvgPoolOptions>()
                                       : AvgPoolOptions{.kernel = x->values.shape().from(2)};
    // Whatever the window, it has no more values than a plane.
    if (x->values.shape().from(2).product() > kMostValuesInSum || !has_ordinary_scale(*x)) return;
    r_.replace(node_, quantized_avg_pool(whole(*x), {}, options));
  }

  /// The quantized product that now gives a value of the result's shape, if nothing else reads it
  /// and nothing follows its bias.
  const Node* open_product(ValueId value) {
    if (r_.uses(value) != 1 || r_.spec(value).shape != r_.spec(result_).shape) return nullptr;
    const Node* const product = r_.producer_now(value);
    if (!is_quantized_product(product) || !product->epilogue.empty()) return nullptr;
    const QuantizedOperands o(*product->op);
    return product->inputs[o.residual.values] == kNone && product->inputs[o.product.scale] == kNone
               ? product
               : nullptr;
  }

  bool is_per_filter(ValueId value, const OpDef& product) const {
    const Shape& shape = r_.spec(result_).shape;
    return patterns::runs_along(r_.spec(value).shape, shape, filter_axis(product, shape.size()));
  }

  Array as_list(ValueId value) { return r_[value].reshape({r_.spec(value).shape.product()}); }

  bool add_to(ValueId x, ValueId other) {
    const Twin* const addend = twin_of(other);
    if (const Twin* const first = twin_of(x); first != nullptr && addend != nullptr) {
      if (r_.spec(x) != r_.spec(result_)) return false;
      r_.replace(node_, quantized_add(whole(*first), whole(*addend)));
      return true;
    }
    const Node* const product = open_product(x);
    if (product == nullptr) return false;
    const QuantizedOperands o(*product->op);
    if (product->inputs[o.bias] == kNone && r_.is_constant(other) &&
        is_per_filter(other, *product->op)) {
      r_.replace(node_, r_.amended(x, {{o.bias, as_list(other)}}));
      return true;
    }
    if (addend == nullptr) return false;
    const auto [values, scale, zero_point] = whole(*addend);
    r_.replace(node_, r_.amended(x, {{o.residual.values, values},
                                     {o.residual.scale, scale},
                                     {o.residual.zero_point, zero_point}}));
    return true;
  }

  /// After dynamic quantization, a product's sums are cast and multiplied by both scales.
  bool scale_sums(ValueId x, ValueId factor) {
    const Node* const cast = r_.made_by(x, "cast");
    if (cast == nullptr || r_.uses(x) != 1 || r_.spec(cast->inputs[0]).dtype != DType::i32)
      return false;
    const Node* const product = open_product(cast->inputs[0]);
    if (product == nullptr || (!is_single(factor) && !is_per_filter(factor, *product->op)))
      return false;
    const QuantizedOperands o(*product->op);
    Array x_scale = Array::from_values<float>({}, {1});
    if (const Node* const both = r_.made_by(factor, "mul")) {
      const int side = is_single(both->inputs[0]) ? 0 : is_single(both->inputs[1]) ? 1 : kAbsent;
      if (side != kAbsent) {
        x_scale = r_[both->inputs[side]];
        factor = both->inputs[1 - side];
      }
    }
    r_.replace(node_, r_.amended(cast->inputs[0],
                                 {{o.x.scale, x_scale}, {o.weights.scale, as_list(factor)}}));
    return true;
  }

  Array requantized(const Twin& twin) {
    const ValueId scale = node_.inputs[1];
    const ValueId zero_point = node_.inputs[2];
    if (twin.scale == scale && twin.zero_point == zero_point && has_ordinary_scale(twin))
      return twin.values;
    return requantize(whole(twin), {r_[scale], r_[zero_point]});
  }

  void stay_in_integers() {
    if (!is_single(node_.inputs[1]) || !is_single(node_.inputs[2])) return;
    const ValueId x = node_.inputs[0];
    if (const Twin* const twin = twin_of(x)) return r_.replace(node_, requantized(*twin));
    const Node* const joined = r_.made_by(x, "concat");
    if (joined == nullptr || !std::ranges::all_of(joined->inputs, [&](ValueId part) {
          return twin_of(part) != nullptr;
        }))
      return;
    std::vector<Array> parts;
    parts.reserve(joined->inputs.size());
    for (const ValueId part : joined->inputs) parts.push_back(requantized(*twin_of(part)));
    r_.replace(node_, r_.again(*joined, parts));
  }

  Rewriter& r_;
  const Node& node_;
  ValueId result_;
  Twins& twins_;
};

}  // namespace

bool is_quantized_product(const Node* node) {
  return node != nullptr && (node->is("quantized_conv") || node->is("quantized_matmul"));
}

Rewriter::Rule keep_integers() {
  return [twins = Twins()](Rewriter& r, const Node& node) mutable { Visit(r, node, twins).run(); };
}

}  // namespace opweave::graph
