// quantize, dequantize, requantize and quantized_add, as chains of elementwise functors (see
// Mapper). A chain that needs too many operands is cut into passes, which hand on f32 values in the
// workspace.

#include "backends/common/elementwise/mapper.hpp"
#include "core/layout/views.hpp"
#include "ops/int8/quantized.hpp"

namespace opweave {
namespace {

using Part = QuantizedOperands::Part;
constexpr int kAbsent = QuantizedOperands::kAbsent;
/// In place of an input's index, this stands for the f32 values in the workspace.
constexpr int kWorkspace = -2;

/// Collects the functors and operands of one elementwise pass.
class Chain {
 public:
  Chain(const Problem& problem, Plan& plan, const Descriptor& reals, int first)
      : problem_(problem), plan_(plan), reals_(reals) {
    take(first);
  }

  void then(std::string_view functor) { functors_ += text(functors_.empty() ? "" : "+", functor); }
  void then(std::string_view functor, int input) {
    then(functor);
    take(input);
  }

  void dequantize(const Part& part) {
    if (part.zero_point != kAbsent) with_parameter("sub", part.zero_point);
    if (part.scale != kAbsent) with_parameter("mul", part.scale);
  }

  void quantize(const Part& part) {
    with_parameter("div", part.scale);
    then("round");
    with_parameter("add", part.zero_point);
  }

  /// The pass that runs this chain. The last pass writes the result, and any other the workspace.
  std::function<void(const Arguments&)> pass(Mapper mapper, bool is_last) const {
    std::vector<MapOperand> operands = {{is_last ? plan_.outputs[0].descriptor : reals_}};
    operands.insert(operands.end(), operands_.begin(), operands_.end());
    return [map = mapper.map(problem_, functors_, reals_.shape(), operands), inputs = inputs_,
            is_last](const Arguments& a) {
      kernels::Pointers data = pointers(is_last ? a.outputs[0] : a.workspace);
      for (std::size_t i = 0; i < inputs.size(); ++i)
        data[1 + i] = pointers(inputs[i] == kWorkspace ? a.workspace : a.inputs[inputs[i]])[0];
      map(data, {}, a.queue);
    };
  }

  bool is_full() const { return inputs_.size() + 1 == kernels::kMaxOperands; }
  bool has_room_to_quantize() const { return inputs_.size() + 3 <= kernels::kMaxOperands; }

 private:
  void take(int input) {
    inputs_.push_back(input);
    operands_.push_back({input == kWorkspace ? reals_ : plan_.inputs[input]});
  }

  void with_parameter(std::string_view functor, int input) {
    Descriptor& parameter = plan_.inputs[input];
    if (!parameter.is_strided()) parameter = {parameter.dtype(), parameter.shape()};
    then(functor, input);
    operands_.back() = {views::reshape(parameter, parameter_shape(problem_, input))->descriptor};
  }

  const Problem& problem_;
  Plan& plan_;
  const Descriptor& reals_;
  std::string functors_;
  std::vector<int> inputs_;
  std::vector<MapOperand> operands_;
};

Plan plan_chains(Mapper mapper, const Problem& problem) {
  const QuantizedOperands o(problem);
  Plan plan = elementwise_layouts(problem);
  // The pass cannot accumulate: it would add to the destination before it saturates the value.
  plan.outputs[0].accumulates = false;
  for (Descriptor& input : plan.inputs) {
    // An i32 operand would make the pass compute in f64.
    if (input && input.dtype() == DType::i32) input = input.like(DType::f32, input.shape());
  }
  const Descriptor reals = plan.outputs[0].descriptor.like(DType::f32, problem.result().shape);
  std::vector<std::function<void(const Arguments&)>> passes;
  std::optional<Chain> chain;
  const auto start_anew_from = [&](int input) {
    if (chain) passes.push_back(chain->pass(mapper, false));
    chain.emplace(problem, plan, reals, input);
  };
  const bool adds = o.residual.values != kAbsent;
  if (adds) {
    start_anew_from(o.residual.values);
    chain->dequantize(o.residual);
  }
  start_anew_from(o.x.values);
  chain->dequantize(o.x);
  if (adds) chain->then("add", kWorkspace);
  for (const auto& [function, operand] : problem.epilogue) {
    const std::string_view name = choices(function)[static_cast<int>(function)];
    if (operand >= 0 && chain->is_full()) start_anew_from(kWorkspace);
    operand >= 0 ? chain->then(name, operand) : chain->then(name);
  }
  if (o.out.scale != kAbsent) {
    if (!chain->has_room_to_quantize()) start_anew_from(kWorkspace);
    chain->quantize(o.out);
  }
  passes.push_back(chain->pass(mapper, true));
  if (passes.size() > 1) plan.workspace = reals.extent().size();
  plan.run = [passes = std::move(passes)](const Arguments& arguments) {
    for (const auto& pass : passes) pass(arguments);
  };
  return plan;
}

}  // namespace

void add_quantization_planners(Planners& planners, Mapper mapper) {
  for (const char* op : {"quantize", "dequantize", "requantize", "quantized_add"})
    planners.emplace_back(op, std::bind_front(plan_chains, mapper));
}

}  // namespace opweave
