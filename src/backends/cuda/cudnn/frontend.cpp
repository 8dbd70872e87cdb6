// The only file that includes cudnn-frontend, which takes a minute to compile. So it holds no
// decisions, and includes few headers of ours.

#include "backends/cuda/cudnn/frontend.hpp"

#include <cudnn_frontend.h>

#include <algorithm>
#include <mutex>

#include "opweave/error.hpp"

namespace opweave::cudnn {
namespace {

namespace fe = cudnn_frontend;

using Value = std::shared_ptr<fe::graph::Tensor_attributes>;
using Values = std::vector<Value>;

void check(fe::error_t status, const char* doing, ErrorCode code = ErrorCode::internal) {
  if (status.is_good()) return;
  const std::string message = status.get_message();
  if (message.find("ALLOCATION_FAILED") != std::string::npos) code = ErrorCode::out_of_memory;
  throw Error(code, std::string("cuDNN cannot ") + doing + ": " + message);
}

/// For a step at which cuDNN may answer that the graph is not for it, which is a decline. Any other
/// failure is a fault, such as a failed compile or a part of cuDNN or NVRTC that is missing.
void check_or_decline(fe::error_t status, const char* doing) {
  if (status.is_good()) return;
  const std::string message = status.get_message();
  const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
  const bool declines =
      (status.code == fe::error_code_t::GRAPH_NOT_SUPPORTED || says("STATUS_NOT_SUPPORTED")) &&
      !says("SUBLIBRARY") && !says("PREREQUISITE_MISSING") && !says("INCOMPATIBLE_CUDA");
  check(std::move(status), doing, declines ? ErrorCode::unsupported : ErrorCode::internal);
}

/// A device's properties. They are never freed, because cuDNN may be unloaded before a static
/// destructor runs.
std::shared_ptr<const fe::DeviceProperties> properties_of(Gpu gpu) {
  static auto* const mutex = new std::mutex;
  static auto* const known = new std::map<int, std::shared_ptr<const fe::DeviceProperties>>;
  const std::scoped_lock lock(*mutex);
  auto& properties = (*known)[gpu.index];
  if (!properties) {
    auto made = std::make_shared<fe::DeviceProperties>();
    check(made->set_device_id(gpu.index).build(), "describe the device");
    properties = std::move(made);
  }
  return properties;
}

std::int64_t uid_of(std::size_t tensor) { return static_cast<std::int64_t>(tensor) + 1; }

fe::DataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::f32: return fe::DataType_t::FLOAT;
    case DType::f16: return fe::DataType_t::HALF;
    case DType::bf16: return fe::DataType_t::BFLOAT16;
    case DType::s8: return fe::DataType_t::INT8;
    case DType::i32: return fe::DataType_t::INT32;
    case DType::boolean: return fe::DataType_t::BOOLEAN;
    default: throw Error(ErrorCode::unsupported, "cuDNN does not take this dtype");
  }
}

template <class Attributes>
Attributes convolving(const Sliding& window) {
  Attributes attributes;
  attributes.set_stride(window.stride).set_dilation(window.dilation);
  attributes.set_pre_padding(window.padding).set_post_padding(window.padding_end);
  return attributes;
}

/// The attributes of attention or its gradient, given the node's inputs.
template <class Attributes>
Attributes attending(const Attending& options, const Values& in) {
  Attributes attributes;
  attributes.set_attn_scale(in[3]);
  if (in[4]) attributes.set_bias(in[4]);
  if (in[5]) attributes.set_padding_mask(true).set_seq_len_q(in[5]).set_seq_len_kv(in[6]);
  // cuDNN's left bound counts the query's own position.
  if (options.left_window >= 0)
    attributes.set_diagonal_band_left_bound(static_cast<int>(options.left_window + 1));
  if (options.right_window >= 0)
    attributes.set_diagonal_band_right_bound(static_cast<int>(options.right_window));
  if (options.bottom_right)
    attributes.set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT);
  return attributes;
}

template <std::size_t N>
Values listed(const std::array<Value, N>& values) {
  return {values.begin(), values.end()};
}

/// A Graph, translated for cudnn-frontend. It derives from the frontend's class because the
/// engines' numerical notes are protected members there.
class Lowered final : public fe::graph::Graph {
 public:
  Lowered(const cudnn::Graph& graph, Gpu gpu) {
    const DType first = graph.tensors.front().dtype;
    const fe::DataType_t arithmetic = type_of(first == DType::s8 ? DType::i32 : DType::f32);
    set_io_data_type(type_of(first));
    set_intermediate_data_type(arithmetic).set_compute_data_type(arithmetic);
    set_device_properties(properties_of(gpu)).set_sm_version(gpu.architecture);

    Values values(graph.tensors.size());
    const auto describe = [&](TensorId id, Value value) {
      const auto& [dtype, shape, strides, alignment, place] = graph.tensors[id];
      value->set_uid(uid_of(id)).set_data_type(type_of(dtype)).set_dim(shape).set_stride(strides);
      value->set_alignment(alignment).set_is_virtual(place == cudnn::Tensor::Place::nowhere);
      value->set_is_pass_by_value(place == cudnn::Tensor::Place::host);
      values[id] = std::move(value);
    };
    for (const Node& node : graph.nodes) {
      Values inputs;
      for (const TensorId id : node.inputs) {
        if (id != kAbsent && !values[id]) describe(id, tensor(fe::graph::Tensor_attributes()));
        inputs.push_back(id == kAbsent ? nullptr : values[id]);
      }
      const Values outputs = lower(node, inputs);
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kAbsent) describe(node.outputs[i], outputs[i]);
      }
    }
    check_or_decline(validate(), "take the graph");
    check_or_decline(build_operation_graph(), "take the graph");
  }

  Notes notes_at(std::int64_t index) const {
    using enum fe::NumericalNote_t;
    const auto has = [&](fe::NumericalNote_t note) {
      return std::ranges::count(plans.numeric_notes[index], note) > 0;
    };
    return {.tensor_cores = has(TENSOR_CORE),
            .inexact = std::ranges::any_of(
                std::array{REDUCED_PRECISION_REDUCTION, FFT, WINOGRAD, WINOGRAD_TILE_4x4,
                           WINOGRAD_TILE_6x6, WINOGRAD_TILE_13x13},
                has),
            .narrows_inputs = has(DOWN_CONVERT_INPUTS),
            .nondeterministic = has(NONDETERMINISTIC)};
  }

  bool supports(std::int64_t index) { return plans.check_support_at_index(index).is_good(); }

 private:
  Values lower(const Node& node, Values& in) {
    using namespace fe::graph;
    using enum cudnn::Operation;
    const auto mode = [](fe::PointwiseMode_t m) { return Pointwise_attributes().set_mode(m); };
    const bool saves = node.outputs.back() != kAbsent;

    switch (node.operation) {
      case conv: return {conv_fprop(in[0], in[1], convolving<Conv_fprop_attributes>(node.window))};
      case conv_source_gradient:
        return {conv_dgrad(in[0], in[1], convolving<Conv_dgrad_attributes>(node.window))};
      case conv_weights_gradient:
        return {conv_wgrad(in[0], in[1], convolving<Conv_wgrad_attributes>(node.window))};
      case identity: return {pointwise(in[0], mode(fe::PointwiseMode_t::IDENTITY))};
      case relu: return {pointwise(in[0], mode(fe::PointwiseMode_t::RELU_FWD))};
      case sigmoid: return {pointwise(in[0], mode(fe::PointwiseMode_t::SIGMOID_FWD))};
      case tanh: return {pointwise(in[0], mode(fe::PointwiseMode_t::TANH_FWD))};
      case silu: return {pointwise(in[0], mode(fe::PointwiseMode_t::SWISH_FWD))};
      case gelu: return {pointwise(in[0], mode(fe::PointwiseMode_t::GELU_FWD))};
      case gelu_tanh: return {pointwise(in[0], mode(fe::PointwiseMode_t::GELU_APPROX_TANH_FWD))};
      case add: return {pointwise(in[0], in[1], mode(fe::PointwiseMode_t::ADD))};
      case mul: return {pointwise(in[0], in[1], mode(fe::PointwiseMode_t::MUL))};
      case less: return {pointwise(in[0], in[1], mode(fe::PointwiseMode_t::CMP_LT))};
      case select:
        return {pointwise(in[0], in[1], in[2], mode(fe::PointwiseMode_t::BINARY_SELECT))};
      case attention: {
        auto attributes = attending<SDPA_attributes>(node.attending, in);
        if (in[7]) attributes.set_dropout(in[7], in[8]);
        return listed(sdpa(in[0], in[1], in[2], attributes.set_generate_stats(saves)));
      }
      case attention_backward: {
        auto attributes = attending<SDPA_backward_attributes>(node.attending, in);
        if (in[7]) attributes.set_dropout(in[7], in[8], in[9]);
        attributes.set_deterministic_algorithm(node.attending.deterministic);
        const Value bias_gradient = saves ? tensor(Tensor_attributes()) : nullptr;
        if (saves) attributes.set_dbias(bias_gradient);
        Values gradients =
            listed(sdpa_backward(in[0], in[1], in[2], in[10], in[11], in[12], attributes));
        gradients.push_back(bias_gradient);
        return gradients;
      }
    }
    throw Error(ErrorCode::internal, "the graph has an unknown operation");
  }
};

std::vector<std::uint8_t> unsigned_bytes(std::string_view bytes) {
  return {bytes.begin(), bytes.end()};
}

}  // namespace

std::vector<Offer> engines_for(const Graph& graph, Gpu gpu, Advice advice,
                               std::optional<std::int64_t> workspace_limit) {
  Lowered lowered(graph, gpu);
  const auto mode = advice == Advice::heuristics ? fe::HeurMode_t::A : fe::HeurMode_t::FALLBACK;
  const fe::error_t status = lowered.create_execution_plans({mode});
  if (status.code == fe::error_code_t::HEURISTIC_QUERY_FAILED) return {};
  check_or_decline(status, "list its engines");
  if (workspace_limit) lowered.deselect_workspace_greater_than(*workspace_limit);

  std::vector<Offer> offers;
  for (std::int64_t i = 0; i < lowered.get_execution_plan_count(); ++i) {
    if (workspace_limit && !lowered.supports(i)) continue;
    Offer& offer = offers.emplace_back(Engine{}, lowered.notes_at(i));
    std::unordered_map<fe::KnobType_t, std::int64_t> knobs;
    check(lowered.get_engine_and_knobs_at_index(i, offer.engine.id, knobs), "name an engine");
    for (const auto& [knob, value] : knobs) {
      cudnnBackendKnobType_t type{};
      if (fe::convert_to_backend_knob_type(knob, type) == CUDNN_STATUS_SUCCESS)
        offer.engine.knobs[type] = value;
    }
  }
  return offers;
}

BuiltPlan build_plan(const Graph& graph, Gpu gpu, const Engine& engine) {
  Lowered lowered(graph, gpu);
  std::unordered_map<fe::KnobType_t, std::int64_t> knobs;
  for (const auto& [type, value] : engine.knobs)
    knobs[fe::convert_from_backend_knob_type(static_cast<cudnnBackendKnobType_t>(type))] = value;
  check_or_decline(lowered.create_execution_plan(engine.id, knobs), "use the engine");
  check_or_decline(lowered.build_plan_at_index(0), "build the plan");
  std::vector<std::uint8_t> bytes;
  check(lowered.serialize(bytes, /*serialize_structure=*/false), "serialize the plan");
  return {{bytes.begin(), bytes.end()}, lowered.notes_at(0)};
}

std::int64_t reload_plan(std::string_view bytes, Gpu gpu) {
  fe::graph::Graph graph;
  graph.set_device_properties(properties_of(gpu));
  check(graph.deserialize(unsigned_bytes(bytes), /*enforce_precompiled=*/true), "reload the plan");
  std::int64_t workspace = 0;
  check(graph.get_workspace_size(workspace), "size the workspace");
  return workspace;
}

struct LivePlan::State {
  fe::graph::Graph graph;
  Numbers uids;
  std::vector<void*> data;
};

// The frontend's warm-up is off, because it would begin a stream capture of its own, and the stream
// may already be capturing.
LivePlan::LivePlan(std::string_view bytes, cudnnContext* handle) : state_(new State) {
  check(state_->graph.deserialize(handle, unsigned_bytes(bytes), /*enforce_precompiled=*/true,
                                  /*run_warmup=*/false),
        "load the plan");
  state_->uids = state_->graph.get_variant_pack_uids_sorted();
  state_->data.resize(state_->uids.size());
}

LivePlan::~LivePlan() = default;

void LivePlan::run(cudnnContext* handle, std::span<void* const> data, void* workspace) {
  auto& [graph, uids, sorted] = *state_;
  std::ranges::transform(uids, sorted.begin(),
                         [&](std::int64_t uid) { return data[uid - uid_of(0)]; });
  check(graph.execute(handle, sorted.data(), static_cast<int>(sorted.size()), workspace),
        "run the plan");
}

}  // namespace opweave::cudnn
