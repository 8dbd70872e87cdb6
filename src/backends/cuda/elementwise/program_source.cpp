// Writes a tape as straight-line code over the functors of kernels/common/functor_table.inc.
// kernels/cuda/elementwise/nvrtc/program.cuh has the types that the text uses.

#include "backends/cuda/elementwise/program_source.hpp"

#include "kernels/cuda/elementwise/map.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::cuda {
namespace {

using kernels::Domain;
using kernels::Tape;

std::string_view type_of(Domain domain) {
  constexpr std::string_view kTypes[] = {"float", "double", "std::int64_t"};
  return kTypes[static_cast<int>(domain)];
}

std::string name_of(kernels::Element element) {
  constexpr std::string_view kNames[] = {"f32", "f16", "bf16", "f64",    "s8",
                                         "u8",  "i32", "i64",  "boolean"};
  return text("Element::", kNames[static_cast<int>(element)]);
}

/// `slots` has the name of the value that each slot holds.
std::string expression_of(const Tape::Instruction& instruction,
                          const std::vector<std::string>& slots) {
  const std::string_view type = type_of(instruction.domain);
  std::vector<std::string> arguments;
  for (const int source : instruction.sources) {
    if (source == Tape::kNoSource) break;
    arguments.push_back(source < Tape::kFirstNumber ? slots[source]
                                                    : text("convert<", type, ">(job.scalars[",
                                                           source - Tape::kFirstNumber, "])"));
  }
  std::string value = arguments[0];
  if (instruction.functor != Tape::kCopy) {
    value = text("functors::apply_", kernels::kFunctorNames[instruction.functor], "<", type,
                 ">(job.scalars + ", int{instruction.scalars}, ", ", join(arguments, ", "), ")");
    if (instruction.domain == Domain::i64) value = text("opaque(", value, ")");
  }
  if (!instruction.converts()) return value;
  return text("rounded<", type_of(instruction.result_domain), ", ", name_of(instruction.element),
              ">(", value, ")");
}

/// The statements that compute one lane of every output.
std::string lane_of(const Tape& tape) {
  std::string code;
  std::vector<std::string> slots(tape.slots);
  int values = 0;
  const auto define = [&](int slot, Domain domain, const std::string& expression) {
    slots[slot] = text("v", values++);
    code += text("    const ", type_of(domain), " ", slots[slot], " = ", expression, ";\n");
  };
  for (int k = tape.outputs; k < std::ssize(tape.operands); ++k) {
    const Domain domain = tape.operands[k].domain;
    define(k, domain, text("a", k, ".template get<", type_of(domain), ">(lane)"));
  }
  for (const Tape::Instruction& instruction : tape.instructions)
    define(instruction.target, instruction.result_domain, expression_of(instruction, slots));
  for (int k = 0; k < tape.outputs; ++k) {
    const Tape::Operand& output = tape.operands[k];
    code += text("    a", k, output.accumulate ? ".add" : ".set", "(lane, ", slots[output.slot],
                 ");\n");
  }
  return code;
}

}  // namespace

std::string program_source(const Tape& tape) {
  const int operands = static_cast<int>(tape.operands.size());
  std::string code = text(
      "#include \"kernels/cuda/elementwise/nvrtc/program.cuh\"\n"
      "using namespace opweave::kernels;\n"
      "using namespace opweave::kernels::cuda;\n"
      "using Job = ProgramJob<",
      operands,
      ">;\n"
      "template <int kWidth>\n"
      "static __forceinline__ void run(const Job& job) {\n"
      "  const std::int64_t index = std::int64_t{blockIdx.x} * kBlockSize + threadIdx.x;\n"
      "  if (index >= job.count) return;\n"
      "  const Addresses at(job, index);\n");
  for (int k = 0; k < operands; ++k) {
    const Tape::Operand& operand = tape.operands[k];
    const bool is_read = k >= tape.outputs || operand.accumulate;
    code += text("  Lanes<", name_of(operand.element), ", kWidth> a", k,
                 is_read ? text("(at.of[", k, "], job.operands[", k, "])") : "", ";\n");
  }
  code += text("#pragma unroll\n  for (int lane = 0; lane < kWidth; ++lane) {\n", lane_of(tape),
               "  }\n");
  for (int k = 0; k < tape.outputs; ++k) code += text("  a", k, ".store(at.of[", k, "]);\n");
  code += "}\n";
  for (const auto& [name, width] : {std::pair(kByVectorKernel, kernels::cuda::vector_width(tape)),
                                    std::pair(kByElementKernel, 1)}) {
    code += text("extern \"C\" __global__ void __launch_bounds__(kBlockSize) ", name,
                 "(const __grid_constant__ Job job) { run<", width, ">(job); }\n");
  }
  return code;
}

}  // namespace opweave::cuda
