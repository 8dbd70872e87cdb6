#include "backends/cuda/elementwise/maps.hpp"

#include "backends/cuda/device/queue.hpp"
#include "backends/cuda/elementwise/compiled_programs.hpp"
#include "backends/cuda/planning.hpp"
#include "backends/cuda/reduce/sum_to_shape.hpp"

namespace opweave::cuda {
namespace {

MapPass interpret(const Problem& /*problem*/, const LoweredTape& lowered, const Shape& shape) {
  using kernels::cuda::Map;
  const kernels::Tape& tape = lowered.tape;
  if (std::ssize(tape.instructions) > Map::kMaxInstructions ||
      std::ssize(tape.scalars) > Map::kMaxScalars)
    decline("the program has too many steps or different numbers");
  for (const kernels::Tape::Instruction& instruction : tape.instructions) {
    if (instruction.functor != kernels::Tape::kCopy &&
        !kernels::cuda::has_functor(instruction.functor, instruction.domain))
      decline("it has no ", kernels::kFunctorNames[instruction.functor], " for ",
              lowered.operands.back().descriptor.dtype());
  }
  Map map{tape, simple_boxes(shape, lowered.operands)};
  if (shape.product() > 0 && !kernels::cuda::is_single_call(tape))
    map.compiled = compiled_for_this_plan(tape);
  return [map = std::move(map)](const kernels::Pointers& data, const kernels::Scalars& scalars,
                                Queue* queue) { launch(map, data, scalars, handle_of(queue)); };
}

DType head_dtype_of(const Problem& problem) {
  return is_half(problem.result().dtype) ? problem.result().dtype : DType::f32;
}

}  // namespace

std::vector<kernels::Box> simple_boxes(const Shape& shape, std::span<const MapOperand> operands) {
  std::vector<kernels::Box> boxes = make_boxes(shape, operands);
  for (kernels::Box& box : boxes) {
    box.loops.resize(kernels::simplify(box.loops).size());
    if (box.loops.size() > kernels::cuda::kMaxLoops)
      decline("its operands have too many kinds of block");
  }
  return boxes;
}

Mapper mapper() { return {interpret, sum_to_shape}; }

WorkspaceEpilogue::WorkspaceEpilogue(const Problem& problem, Plan& plan, std::size_t first,
                                     const Finish& finish)
    : descriptor_(plan.outputs[0].descriptor.like(head_dtype_of(problem), problem.result().shape)),
      head_(plan, descriptor_.extent().size()) {
  if (is_half(descriptor_.dtype())) plan.rounds_to_half = true;
  TapeBuilder builder;
  TapeBuilder::Value value = builder.load(LoweredTape::kWorkspace, {descriptor_});
  value = builder.add_program(problem, plan, value, first)[0];
  builder.store(finish ? finish(builder, value) : value,
                {plan.outputs[0].descriptor, plan.outputs[0].accumulates});
  pass_.emplace(mapper(), problem, std::move(builder).finish());
}

void WorkspaceEpilogue::run(const Arguments& arguments) const {
  Arguments with_head = arguments;
  with_head.workspace = head(arguments);
  pass_->run(with_head, arguments.outputs.first(1));
}

void add_elementwise_kernels(std::vector<Kernel>& kernels) {
  for (auto& [op, planner] : mapped_planners(mapper()))
    kernels.push_back(own_kernel(op, std::move(planner)));
}

}  // namespace opweave::cuda
