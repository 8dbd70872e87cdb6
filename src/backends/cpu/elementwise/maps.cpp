#include "backends/cpu/elementwise/maps.hpp"

#include <algorithm>

#include "backends/cpu/planning.hpp"
#include "backends/cpu/reduce/totals.hpp"
#include "core/layout/views.hpp"

namespace opweave::cpu {

namespace {

void require_row_functions(const LoweredTape& lowered) {
  for (const kernels::Tape::Instruction& instruction : lowered.tape.instructions) {
    if (instruction.functor == kernels::Tape::kCopy) continue;
    const std::string_view name = kernels::kFunctorNames[instruction.functor];
    if (kernels::find_row_function(name, instruction.domain) == nullptr)
      decline("it has no ", name, " for ", lowered.operands.back().descriptor.dtype());
  }
}

kernels::Map map_of(const LoweredTape& lowered, const Shape& shape, int threads) {
  require_row_functions(lowered);
  return {lowered.tape, make_nests(shape, lowered.operands), threads};
}

MapPass interpret(const Problem& problem, const LoweredTape& lowered, const Shape& shape) {
  return [map = map_of(lowered, shape, problem.threads())](
             const kernels::Pointers& data, const kernels::Scalars& scalars, Queue* /*queue*/) {
    map.run(data, scalars);
  };
}

SumPass sum_pass(const Problem& problem, const Descriptor& from, const MapOperand& to) {
  const SumToShape sum(from, to.descriptor, to.accumulate, problem.threads());
  return {sum.workspace(), [sum](const void* terms, void* sums, void* workspace, Queue* /*queue*/) {
            sum.run(terms, sums, workspace);
          }};
}

/// Adds a few arrays in one loop, which streams from all of them at once. That is a fifth faster
/// than the steps of a tape, which read them in turns.
Plan plan_add_n(const Planner& general, const Problem& problem) {
  const int count = problem.input_count();
  const DType dtype = problem.result().dtype;
  if (count > kernels::kMostSummands || !(dtype == DType::f32 || is_half(dtype)))
    return general(problem);
  Plan plan = elementwise_layouts(problem);
  std::vector<MapOperand> operands = {{plan.outputs[0].descriptor, plan.outputs[0].accumulates}};
  for (const Descriptor& input : plan.inputs) operands.push_back({input});
  plan.run = [map = make_map(kernels::sum_row_function(count), problem.result().shape, operands, 1,
                             problem.threads())](const Arguments& arguments) {
    kernels::Pointers data;
    data[0] = static_cast<std::byte*>(arguments.outputs[0]);
    std::ranges::transform(arguments.inputs, &data[1], [](const void* input) {
      return static_cast<std::byte*>(const_cast<void*>(input));
    });
    map.run(data);
  };
  return plan;
}

}  // namespace

std::vector<kernels::LoopNest> make_nests(const Shape& shape,
                                          std::span<const MapOperand> operands) {
  std::vector<kernels::Box> boxes = make_boxes(shape, operands);
  kernels::Steps sizes = {};
  std::ranges::transform(operands, sizes.begin(),
                         [](const MapOperand& o) { return size_of(o.descriptor.dtype()); });
  std::vector<kernels::LoopNest> nests;
  nests.reserve(boxes.size());
  for (kernels::Box& box : boxes) nests.emplace_back(std::move(box.loops), box.offsets, sizes);
  return nests;
}

kernels::Map make_map(kernels::RowFunction function, const Shape& shape,
                      std::span<const MapOperand> operands, int outputs, int threads) {
  if (function == nullptr) return map_of(tape_of("", operands), shape, threads);
  const kernels::Domain domain = domain_of(operands);
  std::vector<kernels::Tape::Operand> elements;
  for (const MapOperand& operand : operands) {
    elements.push_back({element_of(operand.descriptor.dtype()), domain, operand.accumulate,
                        static_cast<std::uint8_t>(elements.size())});
  }
  return {kernels::Interpreter(function, elements, outputs), make_nests(shape, operands), threads};
}

kernels::Map make_map(std::string_view functor, std::span<const MapOperand> operands, int threads) {
  return map_of(tape_of(functor, operands), operands.front().descriptor.shape(), threads);
}

kernels::Map make_copy(const Descriptor& from, const MapOperand& to, int threads) {
  return make_map(nullptr, from.shape(), std::vector<MapOperand>{to, {from}}, 1, threads);
}

Mapper mapper() { return {interpret, sum_pass}; }

TileSteps::TileSteps(const Problem& problem, Plan& plan, const Dims& order, std::size_t first,
                     std::optional<std::size_t> last) {
  if (first == last || is_finished_after(problem, first)) return;
  for (Descriptor& operand : std::span(plan.inputs).subspan(problem.input_count())) {
    if (!operand.is_strided()) operand = operand.strided_like(operand.dtype(), operand.shape());
  }
  const Shape& shape = problem.result().shape;
  const MapOperand tile{{DType::f32, Shape()}};
  TapeBuilder builder;
  const TapeBuilder::Value head = builder.load(LoweredTape::kOutput, tile);
  builder.store(builder.add_program(problem, plan, head, first, last)[0], tile);
  const LoweredTape lowered = std::move(builder).finish();
  require_row_functions(lowered);

  std::vector<kernels::Loop> loops;
  for (const std::int64_t axis : order) loops.push_back({shape[static_cast<int>(axis)]});
  for (std::size_t i = 0; i < lowered.operands.size(); ++i) {
    const Descriptor whole = views::broadcast(lowered.operands[i].descriptor, shape)->descriptor;
    for (int k = 0; k < order.size(); ++k)
      loops[k].strides[i] = whole.strides()[static_cast<int>(order[k])] * size_of(whole.dtype());
  }
  sources_ = lowered.sources;
  const bool reads_head = !sources_.empty() && sources_[0] == LoweredTape::kOutput;
  program_.emplace(lowered.tape, reads_head ? 1 : 0, std::move(loops));
}

kernels::BoundTileProgram TileSteps::bind(const Arguments& arguments) const {
  if (!program_) return {};
  return {&*program_, addresses_of(sources_, arguments, arguments.outputs.first(1))};
}

void add_elementwise_kernels(std::vector<Kernel>& kernels) {
  for (auto& [op, planner] : mapped_planners(mapper())) {
    if (op == "add_n") planner = std::bind_front(plan_add_n, planner);
    kernels.push_back(highway_kernel(op, std::move(planner)));
  }
}

}  // namespace opweave::cpu
