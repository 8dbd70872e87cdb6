// Plans quantized_conv and quantized_matmul on our int8 GEMM, because oneDNN's saturates where the
// processor has no VNNI. The weights are packed in panels (kernels::PackedInt8Weights). The GEMM
// reads x in words of four channels, so x is copied to the workspace if a word could overrun it.

#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/int8/epilogue.hpp"
#include "backends/cpu/int8/winograd.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"
#include "core/layout/indices.hpp"
#include "core/layout/views.hpp"
#include "kernels/cpu/int8/gemm.hpp"
#include "ops/gemm/matmul.hpp"

namespace opweave::cpu {
namespace {

using kernels::Int8Gemm;
using kernels::kBytesInWord;
constexpr int kAbsent = QuantizedOperands::kAbsent;
/// With fewer channels the inner loop over one tap is too short, so a whole row of the window is
/// treated as a single tap.
constexpr std::int64_t kFewChannels = 16;

/// Packed int8 weights, one matrix after another. A convolution has a matrix for each group.
class Int8Weights final : public WeightsForm {
 public:
  /// For a convolution, `ordered` is the layout that has each filter's weights in the order in
  /// which they are summed. For a matmul it is empty.
  Int8Weights(const kernels::PackedInt8Weights& packed, std::int64_t matrices, Descriptor ordered)
      : packed_(packed), matrices_(matrices), ordered_(std::move(ordered)) {}

  void plan_packing(const Problem& problem, Plan& plan) const override {
    const Descriptor& given = problem.input(0);
    const Descriptor from = ordered_ ? ordered_ : given.is_strided() ? given : row_major(given);
    std::optional<kernels::Map> order;
    if (!from.matches(given)) {
      order = make_copy(given, {from}, problem.threads());
      plan.workspace = from.extent().size();
    }
    const std::int64_t depth = packed_.segments * packed_.bytes;
    const Descriptor stack =
        ordered_ ? Descriptor::dense(from.dtype(), {matrices_, depth, packed_.columns}, {0, 2, 1})
                 : from;
    std::vector<std::int64_t> starts;
    for_each_index(batch_of(stack.shape()), [&](Dims index) {
      index.append(Dims{0, 0});
      starts.push_back(stack.offset_of(index));
    });
    plan.run = [=, packed = packed_, strides = stack.strides().from(stack.rank() - 2),
                is_signed = from.dtype() == DType::s8,
                threads =
                    kernels::threads_for(from.size() / 2, problem.threads())](const Arguments& a) {
      if (order) order->run(pointers(a.workspace, a.inputs[0]));
      const auto* const weights =
          static_cast<const std::uint8_t*>(order ? a.workspace : a.inputs[0]);
      const std::int64_t panels = packed.panels();
      kernels::parallel_for(std::ssize(starts) * panels, threads, [&](auto begin, auto end, int) {
        for (std::int64_t i = begin; i < end; ++i) {
          packed.pack(weights + starts[i / panels], strides[1], strides[0], is_signed, i % panels,
                      a.output<std::int8_t>() + (i / panels * packed.size()));
        }
      });
    };
  }

 private:
  static Descriptor row_major(const Descriptor& d) { return {d.dtype(), d.shape()}; }

  kernels::PackedInt8Weights packed_;
  std::int64_t matrices_;
  Descriptor ordered_;
};

void pack_weights(Plan& plan, const kernels::PackedInt8Weights& packed, std::int64_t matrices,
                  const Descriptor& ordered = {}) {
  Descriptor& weights = plan.inputs[1];
  const std::string name = text("quads", ordered ? "o" : "", matrices, "x", packed.segments);
  weights =
      describe_form({weights.dtype(), weights.shape()}, name, checked_mul(packed.size(), matrices),
                    std::make_unique<Int8Weights>(packed, matrices, ordered));
}

/// An input, such as the scales or the bias, that has one value or one for each column.
class ColumnList {
 public:
  ColumnList(Plan& plan, int input) : input_(input) {
    if (input == kAbsent) return;
    Descriptor& list = plan.inputs[input];
    if (!list.is_strided()) list = {list.dtype(), list.shape()};
    stride_ = list.size() > 1 ? list.strides()[0] : 0;
  }

  template <class T>
  kernels::PerColumn<T> in(const Arguments& a) const {
    return {input_ == kAbsent ? nullptr : a.input<T>(input_), stride_};
  }

 private:
  int input_;
  std::int64_t stride_ = 0;
};

/// Gives the plan its epilogue, workspace and `run`. With `copy`, the GEMM reads that in place of
/// x.
template <class IntegerGemm>
Plan with_int8_gemm(const Problem& problem, Plan plan, const IntegerGemm& gemm,
                    const std::optional<PaddedImages>& copy) {
  const QuantizedOperands o(problem);
  const int rank = problem.result().shape.size();
  plan.workspace = gemm.workspace();
  const std::int64_t copy_offset = plan.workspace;
  // The GEMM reads whole words, so its last read may go beyond the end of the copy.
  if (copy)
    plan.workspace +=
        round_up(copy->descriptor().extent().size() + kBytesInWord, kStorageAlignment);
  if constexpr (requires { gemm.footprint(); }) plan.footprint = gemm.footprint();
  const Int8Epilogue result(problem, plan, order_ending_in(filter_axis(*problem.op, rank), rank));
  const bool has_integer_bias = o.bias != kAbsent && problem.input(o.bias).dtype() == DType::i32;
  const ColumnList zero_points(plan, o.weights.zero_point);
  const ColumnList scales(plan, o.weights.scale);
  const ColumnList real_bias(plan, has_integer_bias ? kAbsent : o.bias);
  const ColumnList integer_bias(plan, has_integer_bias ? o.bias : kAbsent);
  plan.run = [=, dtype = problem.input(0).dtype(),
              has_signed_weights = problem.input(1).dtype() == DType::s8](const Arguments& a) {
    const auto* left = a.input<std::uint8_t>(0);
    if (copy) {
      constexpr std::uint8_t kZero = 0;
      auto* const whole = static_cast<std::uint8_t*>(a.workspace) + copy_offset;
      copy->fill(std::exchange(left, whole),
                 o.x.zero_point != kAbsent ? a.inputs[o.x.zero_point] : &kZero, whole);
    }
    gemm.run({left, quantization_of(dtype, o.x, a), a.inputs[1], has_signed_weights,
              zero_points.in<std::uint8_t>(a), scales.in<float>(a), real_bias.in<float>(a),
              integer_bias.in<std::int32_t>(a)},
             result.bind(a), a.workspace);
  };
  return plan;
}

Plan plan_depthwise(const Problem& problem, const Convolution& c) {
  Plan plan(problem);
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  plan.inputs[1] =
      Descriptor::dense(problem.input(1).dtype(), c.weights, taps_then(c.weights, {1, 0}));
  const kernels::Sliding window = sliding_over(plan.inputs[0], c.window);
  return with_int8_gemm(problem, std::move(plan),
                        Int8Gemm::depthwise(window, c.groups, problem.threads()), {});
}

Plan plan_conv(const Problem& problem) {
  const Convolution c = plain_convolution(problem, problem.input(0).dtype());
  if (c.groups > 1 && c.weights[1] == 1 && c.weights[0] == c.groups)
    return plan_depthwise(problem, c);
  Plan plan(problem);
  Descriptor& x = plan.inputs[0];
  std::int64_t bytes = c.weights[1];
  const bool joins_taps = c.groups == 1 && bytes < kFewChannels && c.window.kernel.back() > 1 &&
                          c.window.dilation.back() == 1 && !is_mostly_padding(c.window);
  std::optional<PaddedImages> copy;
  if (joins_taps || bytes % kBytesInWord != 0) {
    x = addressable(x);
    copy.emplace(x, order_ending_in(1, x.rank()), joins_taps ? c.window.padding : Dims{},
                 c.window.padding_end, problem.threads());
  } else {
    x = with_adjacent_channels(x);
  }
  kernels::Sliding window = sliding_over(copy ? copy->descriptor() : x, c.window);
  if (joins_taps) {
    for (kernels::SlidingAxis* axis : {&window.down, &window.across}) {
      axis->input = axis->source(axis->output - 1, axis->taps - 1) + axis->before + 1;
      axis->before = 0;
    }
    bytes *= std::exchange(window.across.taps, 1);
  }
  const kernels::PackedInt8Weights packed{c.weights[0] / c.groups, window.taps(), bytes};
  pack_weights(plan, packed, c.groups,
               Descriptor::dense(problem.input(1).dtype(), c.weights, packing_order(problem)));
  std::vector<Int8Gemm::Matrix> groups;
  groups.reserve(c.groups);
  for (std::int64_t g = 0; g < c.groups; ++g)
    groups.push_back({g * bytes, g * packed.size(), 0, g * packed.columns});
  return with_int8_gemm(
      problem, std::move(plan),
      Int8Gemm(window, bytes, packed.columns, std::move(groups), problem.threads()), copy);
}

Plan plan_winograd(const Problem& problem) {
  Plan plan(problem);
  const kernels::IntegerWinograd winograd = integer_winograd(problem, plan);
  return with_int8_gemm(problem, std::move(plan), winograd, {});
}

std::vector<std::string> conv_variants(const Problem& problem) {
  if (prefers_integer_winograd(problem)) return {"winograd2", "direct"};
  return {"direct", "winograd2"};
}

Plan plan_matmul(const Problem& problem) {
  const Shape& weights = problem.input(1).shape();
  if (weights.product() == 0) decline("an operand is empty");
  Plan plan(problem);
  Descriptor& x = plan.inputs[0];
  const int last = x.rank() - 1;
  const std::int64_t bytes = x.shape()[last];
  const Descriptor stack(DType::u8, batch_of(weights));
  const Descriptor row_major(x.dtype(), x.shape());
  std::optional<PaddedImages> copy;
  if (bytes % kBytesInWord != 0) {
    copy.emplace(x = addressable(x), Dims::iota(last + 1), Dims{}, Dims{}, problem.threads());
  } else if (stack.size() == 1 ? !row_stride_of(x, last)
                               : !x.is_strided() || x.strides()[last] != 1) {
    x = row_major;
  }
  const Descriptor& left = copy ? row_major : x;
  const kernels::PackedInt8Weights packed{weights.back(), 1, bytes};
  pack_weights(plan, packed, stack.size());
  if (stack.size() == 1) {
    const Int8Gemm gemm(rows_of(left), bytes, packed.columns, {{}}, problem.threads());
    return with_int8_gemm(problem, std::move(plan), gemm, copy);
  }

  const Shape batch = *broadcast_shapes(batch_of(x.shape()), stack.shape());
  const std::int64_t rows = last > 0 ? x.shape()[last - 1] : 1;
  Shape all_rows = batch;
  all_rows.append(Dims{rows, bytes});
  const Descriptor lefts = views::broadcast(left, all_rows)->descriptor;
  const Descriptor rights = views::broadcast(stack, batch)->descriptor;
  std::vector<Int8Gemm::Matrix> matrices;
  for_each_index(batch, [&](const Dims& index) {
    Dims corner = index;
    corner.append(Dims{0, 0});
    matrices.push_back({lefts.offset_of(corner), rights.offset_of(index) * packed.size(),
                        std::ssize(matrices) * rows, 0});
  });
  const kernels::Sliding window{
      .down = {},
      .across = {.input = rows, .output = rows, .stride = lefts.strides()[batch.size()]}};
  return with_int8_gemm(
      problem, std::move(plan),
      Int8Gemm(window, bytes, packed.columns, std::move(matrices), problem.threads()), copy);
}

}  // namespace

void add_int8_gemm_kernels(std::vector<Kernel>& kernels) {
  const auto plan_variant = [](const Problem& problem, const std::string& variant) {
    return variant == "direct" ? plan_conv(problem) : plan_winograd(problem);
  };
  kernels.push_back({"highway.quantized_conv", "quantized_conv", plan_variant, conv_variants});
  kernels.push_back(highway_kernel("quantized_matmul", plan_matmul));
}

}  // namespace opweave::cpu
