#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "opweave/array.hpp"
#include "opweave/extend/elementwise_program.hpp"
#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Calls of elementwise operators that run as one pass over memory, with the arrays that they read.
/// Give it to `elementwise`, or to another operator as its epilogue.
///
/// Each step computes what its operator does, and the operands broadcast as in NumPy. Values of a
/// half type stay in f32 from step to step, unless a `cast` rounds them.
class Elementwise {
 public:
  using Value = ElementwiseProgram::Value;
  using Body = std::function<std::vector<Array>(std::span<const Array>)>;

  Elementwise() = default;
  Elementwise(ElementwiseProgram program, std::span<const Array> operands);

  /// Records what `body` does to symbolic arrays that stand for `inputs`. It may call only
  /// elementwise operators on them. Any other array that those calls read becomes an operand too,
  /// or a number if it is on the CPU and has no axes.
  static Elementwise trace(const Body& body, std::span<const Array> inputs);
  /// The same for an epilogue. `body` gets one array, which stands for the operator's result.
  static Elementwise trace_epilogue(const Body& body, const Spec& result);

  /// In an epilogue, the operator's own result.
  static Value head() { return {}; }
  Value operand(const Array& array);
  /// Appends a step: `apply("where", {condition, a, 0.0})`.
  Value apply(std::string_view op, std::initializer_list<Value> arguments,
              std::optional<OptionsView> options = {}, int output = 0);
  Value apply(const OpDef& op, std::span<const Value> arguments,
              std::optional<OptionsView> options = {}, int output = 0) {
    return program_.apply(op, arguments, options, output);
  }
  /// Makes a value the next result. Without any, the one result is that of the last step.
  Elementwise& result(Value value);

  /// Applies an operator, "relu6" or "gelu_tanh" to the last value and, if given, an operand.
  Elementwise& then(std::string_view name, const Array& second = {});
  Elementwise& add(const Array& second) { return then("add", second); }
  Elementwise& mul(const Array& second) { return then("mul", second); }
  Elementwise& relu() { return then("relu"); }
  Elementwise& relu6() { return then("relu6"); }
  Elementwise& gelu() { return then("gelu"); }
  Elementwise& gelu_tanh() { return then("gelu_tanh"); }
  Elementwise& silu() { return then("silu"); }
  Elementwise& sigmoid() { return then("sigmoid"); }
  Elementwise& tanh() { return then("tanh"); }
  Elementwise& hardswish() { return then("hardswish"); }
  Elementwise& hardsigmoid() { return then("hardsigmoid"); }

  const ElementwiseProgram& program() const { return program_; }
  std::span<const Array> operands() const { return operands_.items(); }

 private:
  ElementwiseProgram program_;
  detail::InlineVector<Array, 4> operands_;
};

/// Steps that an operator applies to its first result before that is written or accumulated:
/// `Epilogue().add(shortcut).relu()`. They give one value of the result's own dtype, and their
/// operands broadcast to its shape.
using Epilogue = Elementwise;

/// Runs the program in one pass, and gives its results. Each has the shape that all the operands
/// broadcast to. `out` is empty, or has an item for each result.
std::vector<Array> elementwise(const Elementwise& program, std::span<const Output> out = {});

}  // namespace opweave

#pragma GCC visibility pop
