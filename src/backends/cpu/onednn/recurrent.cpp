// oneDNN's recurrent primitives, for inference. Each layer runs as a primitive of its own, because
// within one primitive the two directions of a layer do not see each other's results.
//
// oneDNN's sigmoid turns NaN into a number. So a call with a value that is not finite, or so large
// that a sum might overflow, goes to our own kernel, with the weights repacked in the workspace.

#include "backends/cpu/rnn/recurrent.hpp"

#include <cstring>

#include "backends/common/rnn/recurrent.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/onednn/primitive.hpp"
#include "backends/cpu/planning.hpp"
#include "core/layout/views.hpp"
#include "kernels/cpu/rnn/team.hpp"

namespace opweave::onednn {
namespace {

using R = Recurrence;
using Tag = dnnl::memory::format_tag;
using kernels::buffer_at;

constexpr R::Operand kWeights[] = {R::weights, R::recurrent_weights, R::later_weights};
constexpr std::int64_t kFloat = sizeof(float);

/// Whether all values are finite, and small enough that no dot product of them overflows.
bool is_bounded(const float* values, std::int64_t count) {
  constexpr float kLargest = 1e14F;
  int unbounded = 0;
  for (std::int64_t i = 0; i < count; ++i) unbounded |= std::abs(values[i]) <= kLargest ? 0 : 1;
  return unbounded == 0;
}

/// Maps a gate's number between our order and oneDNN's, in which a GRU's update gate comes first.
/// The mapping is its own inverse.
std::int64_t other_gate(std::int64_t gates, std::int64_t gate) {
  return gates == 3 && gate < 2 ? 1 - gate : gate;
}

/// Copies weights [..., gates, units, columns] from one order of the gates to the other.
class GateCopy {
 public:
  GateCopy(const Descriptor& from, const Descriptor& to, int threads) : bytes_(to.extent().size()) {
    const int axis = from.rank() - 3;
    const std::int64_t gates = from.shape()[axis];
    Shape one = from.shape();
    one[axis] = 1;
    for (std::int64_t gate = 0; gate < gates; ++gate) {
      std::vector<MapOperand> operands = {{to, false, Dims::filled(one.size(), 0)},
                                          {from, false, Dims::filled(one.size(), 0)}};
      operands[0].origin[axis] = other_gate(gates, gate);
      operands[1].origin[axis] = gate;
      maps_.push_back(cpu::make_map(nullptr, one, operands, 1, threads));
    }
  }

  /// Gaps and padding become zero.
  void run(const void* from, void* to) const {
    std::memset(to, 0, bytes_);
    for (const kernels::Map& map : maps_) map.run(pointers(to, from));
  }

 private:
  std::int64_t bytes_;
  std::vector<kernels::Map> maps_;
};

/// The weights as oneDNN reads them, followed by a byte that says whether they are `is_bounded`.
struct Form : cpu::WeightsForm {
  explicit Form(Descriptor layout) : layout(std::move(layout)) {}

  void plan_packing(const Problem& problem, Plan& plan) const override {
    plan.run = [copy = GateCopy(problem.input(0), layout, problem.threads()),
                bytes = layout.extent().size()](const Arguments& a) {
      copy.run(a.inputs[0], a.outputs[0]);
      a.output<bool>()[bytes] = is_bounded(a.output<float>(), bytes / kFloat);
    };
  }

  Descriptor layout;
};

/// Weights of this shape, each layer of which is laid out as `desc`.
Descriptor layout_of(const Shape& shape, const Desc& desc) {
  const Descriptor one = from_desc(desc);
  if (one.is_opaque()) decline("it cannot pack weights as ", one.layout());
  // oneDNN's axes are layers, directions, columns, gates and units.
  const Descriptor ours = views::permute(one, {0, 1, 3, 4, 2}).value().descriptor;
  Dims strides = ours.strides();
  strides[0] = static_cast<std::int64_t>(desc.get_size()) / kFloat;
  const int dropped = 5 - shape.size();
  Block block = ours.block();
  if (ours.is_blocked()) block.axis -= dropped;
  return Descriptor::strided(DType::f32, shape, strides.from(dropped), block);
}

void require_plain_inference(const Problem& problem, const Recurrence& r) {
  require_ordinary_operands(problem);
  require_dtype(problem, R::x, {DType::f32});
  if (problem.wants(static_cast<int>(problem.outputs.size()) - 1)) decline("it gives no trace");
  if (r.has(R::lengths)) decline("it takes no lengths");
  const LstmOptions usual;
  if (r.options.clip || r.options.activation != usual.activation ||
      r.options.gate_activation != usual.gate_activation ||
      r.options.cell_activation != usual.cell_activation)
    decline("it takes only the usual activations, without clip");
}

/// Runs all layers on oneDNN's primitives.
class Layers {
 public:
  Layers(const Problem& problem, Plan& plan)
      : r_(recurrence_of(problem)), sizes_(layers_of(r_)), binding_(problem) {
    dnnl::rnn_primitive_desc_base first = describe(problem, r_.input_size, {}, Tag::any);
    const bool is_packed =
        first.weights_layer_desc().get_format_kind() != dnnl::memory::format_kind::blocked ||
        first.weights_iter_desc().get_format_kind() != dnnl::memory::format_kind::blocked;
    // Only oneDNN's reorder can write its packed RNN format, so plain ldigo is used instead.
    const Tag tag = is_packed ? Tag::ldigo : Tag::any;
    if (is_packed) first = describe(problem, r_.input_size, {}, tag);
    add_primitive(problem, first);
    take_weights(plan, R::weights, first.weights_layer_desc());
    take_weights(plan, R::recurrent_weights, first.weights_iter_desc());
    if (r_.layers > 1) {
      const auto later = describe(problem, sizes_.width(), first.weights_iter_desc(), tag);
      add_primitive(problem, later);
      take_weights(plan, R::later_weights, later.weights_layer_desc());
    }

    kernels::WorkspaceLayout workspace;
    for (std::int64_t& offset : between_) offset = workspace.add(sizes_.plane());
    for (std::int64_t& offset : states_) offset = workspace.add(state_size());
    bias_ = workspace.add(bias_rows() * sizes_.width());
    scratchpad_ = workspace.add<std::byte>(
        std::max(primitives_.front().workspace(), primitives_.back().workspace()));
    plan.workspace = workspace.size();
    plan.detail = primitives_.front().name() + ", or our own kernel for data that is not finite";
  }

  /// Empty for weights that the call lacks.
  const Descriptor& layout(R::Operand weights) const { return layouts_[weights]; }

  bool takes(const Arguments& a) const {
    const kernels::RecurrentOperands<const float> in = binding_.forward(a).in;
    const auto bounded = [](const float* values, std::int64_t count) {
      return values == nullptr || is_bounded(values, count);
    };
    const auto has_bounded = [&](R::Operand weights) {
      return !layout(weights) || a.input<bool>(weights)[layout(weights).extent().size()];
    };
    const std::int64_t units = r_.layers * sizes_.width();
    return std::ranges::all_of(kWeights, has_bounded) &&
           bounded(in.x, sizes_.positions() * r_.input_size) &&
           bounded(in.bias, units * r_.gates()) && bounded(in.recurrent_bias, units * r_.gates()) &&
           bounded(in.peepholes, units * 3) && bounded(in.hidden, units * r_.batch) &&
           bounded(in.cell, units * r_.batch);
  }

  void run(const Arguments& a) const {
    const kernels::RecurrentData data = binding_.forward(a);
    const auto own = [&](std::int64_t offset) { return buffer_at(a.workspace, offset); };
    std::fill_n(own(states_[0]), state_size(), 0.0F);
    const float* input = data.in.x;
    for (std::int64_t layer = 0; layer < r_.layers; ++layer) {
      const auto state = [&]<class T>(T* all, int spare) -> T* {
        return all != nullptr ? all + (layer * state_size()) : own(states_[spare]);
      };
      const auto weights = [&](R::Operand operand, std::int64_t number) {
        return a.input<float>(operand) + (number * layout(operand).strides()[0]);
      };
      float* const result =
          layer + 1 == r_.layers && data.result != nullptr ? data.result : own(between_[layer % 2]);
      join_biases(data.in, layer, own(bias_));
      primitives_[layer == 0 ? 0 : 1].run(
          {input, layer == 0 ? data.in.weights : weights(R::later_weights, layer - 1),
           weights(R::recurrent_weights, layer), own(bias_), result, state(data.in.hidden, 0),
           state(data.last_hidden, 1), state(data.in.cell, 0), state(data.last_cell, 2),
           kernels::moved(data.in.peepholes, layer * 3 * sizes_.width())},
          own(scratchpad_), a.state);
      input = result;
    }
  }

 private:
  std::int64_t state_size() const { return r_.batch * sizes_.width(); }
  std::int64_t bias_rows() const { return r_.kind == R::Cell::gru ? 4 : r_.gates(); }

  /// Describes the primitive of one layer. `recurrent` is the layout of the recurrent weights, if
  /// that is already chosen.
  dnnl::rnn_primitive_desc_base describe(const Problem& problem, std::int64_t input_size,
                                         const Desc& recurrent, Tag tag) const {
    const auto array = [](const dnnl::memory::dims& dims, Tag layout) {
      return Desc(dims, dnnl::memory::data_type::f32, layout);
    };
    const Desc x = array({r_.steps, r_.batch, input_size}, Tag::tnc);
    const Desc y = array({r_.steps, r_.batch, sizes_.width()}, Tag::tnc);
    const Desc state = array({1, r_.directions, r_.batch, r_.units}, Tag::ldnc);
    const Desc w = array({1, r_.directions, input_size, r_.gates(), r_.units}, tag);
    const Desc u = recurrent.is_zero()
                       ? array({1, r_.directions, r_.units, r_.gates(), r_.units}, tag)
                       : recurrent;
    const Desc bias = array({1, r_.directions, bias_rows(), r_.units}, Tag::ldgo);
    const Desc peepholes =
        r_.has(R::peepholes) ? array({1, r_.directions, 3, r_.units}, Tag::ldgo) : Desc();
    using enum dnnl::rnn_direction;
    const auto way = r_.directions == 2   ? bidirectional_concat
                     : r_.options.reverse ? unidirectional_right2left
                                          : unidirectional_left2right;
    constexpr auto kInference = dnnl::prop_kind::forward_inference;
    const dnnl::primitive_attr attr = attributes(problem);
    switch (r_.kind) {
      case R::Cell::rnn:
        return dnnl::vanilla_rnn_forward::primitive_desc(engine(), kInference,
                                                         dnnl::algorithm::eltwise_tanh, way, x,
                                                         state, w, u, bias, y, state, attr);
      case R::Cell::gru:
        return dnnl::lbr_gru_forward::primitive_desc(engine(), kInference, way, x, state, w, u,
                                                     bias, y, state, attr);
      case R::Cell::gru_reset_first:
        return dnnl::gru_forward::primitive_desc(engine(), kInference, way, x, state, w, u, bias, y,
                                                 state, attr);
      case R::Cell::lstm: break;
    }
    return dnnl::lstm_forward::primitive_desc(engine(), kInference, way, x, state, state, w, u,
                                              peepholes, bias, y, state, state, attr);
  }

  void add_primitive(const Problem& problem, const dnnl::rnn_primitive_desc_base& desc) {
    std::vector<int> arguments = {DNNL_ARG_SRC_LAYER, DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER,
                                  DNNL_ARG_BIAS,      DNNL_ARG_DST_LAYER,     DNNL_ARG_SRC_ITER,
                                  DNNL_ARG_DST_ITER};
    if (r_.kind == R::Cell::lstm)
      arguments.insert(arguments.end(), {DNNL_ARG_SRC_ITER_C, DNNL_ARG_DST_ITER_C});
    if (r_.has(R::peepholes)) arguments.push_back(DNNL_ARG_WEIGHTS_PEEPHOLE);
    // Accept oneDNN's "ref" implementation, which for RNNs is built on its fast GEMM.
    primitives_.emplace_back(desc, std::move(arguments), problem.threads(), true);
  }

  void take_weights(Plan& plan, R::Operand operand, const Desc& desc) {
    const Shape shape = plan.inputs[operand].shape();
    const Descriptor& layout = layouts_[operand] = layout_of(shape, desc);
    plan.inputs[operand] = cpu::describe_form(
        {DType::f32, shape}, text("gates ", layout.strides(), " by ", layout.block().size),
        layout.extent().size() + 1, std::make_unique<Form>(layout));
  }

  /// Adds up the input and recurrent biases, since oneDNN has one bias for each gate. A GRU has a
  /// fourth row, for the candidate's recurrent bias, which the reset gate multiplies.
  void join_biases(const kernels::RecurrentOperands<const float>& in, std::int64_t layer,
                   float* joined) const {
    std::fill_n(joined, bias_rows() * sizes_.width(), 0.0F);
    for (std::int64_t direction = 0; direction < r_.directions; ++direction) {
      for (std::int64_t gate = 0; gate < r_.gates(); ++gate) {
        const auto add = [&](const float* bias, std::int64_t row) {
          if (bias == nullptr) return;
          bias += ((((layer * r_.directions) + direction) * r_.gates()) + gate) * r_.units;
          float* const to =
              joined + (((direction * bias_rows()) + other_gate(r_.gates(), row)) * r_.units);
          std::transform(bias, bias + r_.units, to, to, std::plus());
        };
        add(in.bias, gate);
        add(in.recurrent_bias, sizes_.recurrent_slot(gate));
      }
    }
  }

  Recurrence r_;
  kernels::RecurrentLayers sizes_;
  RecurrentBinding binding_;
  /// For the first layer, and for the others if there are any.
  std::vector<Primitive> primitives_;
  std::array<Descriptor, R::later_weights + 1> layouts_;
  std::array<std::int64_t, 2> between_ = {};
  /// Workspace offsets of a zero initial state, and of the last hidden and cell states if the call
  /// skips them.
  std::array<std::int64_t, 3> states_ = {};
  std::int64_t bias_ = 0;
  std::int64_t scratchpad_ = 0;
};

/// Runs our own kernel on operands that were laid out for Layers, by repacking the weights.
class Fallback {
 public:
  Fallback(Problem problem, Plan& plan, const Layers& layers) : own_(problem) {
    problem.inputs[R::x].descriptor = plan.inputs[R::x];
    problem.outputs[0].destination = plan.outputs[0].descriptor;
    own_ = cpu::plan_recurrent(problem);
    kernels::WorkspaceLayout workspace;
    workspace.add<std::byte>(own_.workspace);
    for (const R::Operand weights : kWeights) {
      if (!layers.layout(weights)) continue;
      const Descriptor& packed = own_.inputs[weights];
      repackings_.push_back({weights,
                             workspace.add<std::byte>(packed.extent().size()),
                             {layers.layout(weights), packed, problem.threads()}});
    }
    plan.workspace = std::max(plan.workspace, workspace.size());
  }

  void run(const Arguments& a) const {
    std::array<const void*, R::kOperands> inputs = {};
    std::ranges::copy(a.inputs, inputs.begin());
    for (const auto& [input, offset, copy] : repackings_) {
      copy.run(a.inputs[input], buffer_at(a.workspace, offset));
      inputs[input] = buffer_at(a.workspace, offset);
    }
    own_.run(
        {std::span(inputs).first(a.inputs.size()), a.outputs, a.workspace, a.options, a.state});
  }

 private:
  struct Repacking {
    int input;
    std::int64_t offset;
    GateCopy copy;
  };

  Plan own_;
  std::vector<Repacking> repackings_;
};

Plan plan_recurrent(const Problem& problem, const std::string& /*variant*/) {
  require_plain_inference(problem, recurrence_of(problem));
  Plan plan = recurrent_layouts(problem);
  for (Plan::Result& output : plan.outputs) output.may_overwrite.clear();
  const Layers layers(problem, plan);
  const Fallback fallback(problem, plan, layers);
  plan.run = [layers, fallback, threads = problem.threads()](const Arguments& a) {
    const bool has_its_team = kernels::assured_threads(threads) == threads;
    has_its_team&& layers.takes(a) ? layers.run(a) : fallback.run(a);
  };
  return plan;
}

}  // namespace

void add_rnn_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"rnn", "gru", "lstm"})
    cpu::add_with_halves(kernels, kernel(op, plan_recurrent));
}

}  // namespace opweave::onednn
