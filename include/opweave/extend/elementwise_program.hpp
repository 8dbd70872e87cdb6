#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/extend/inline_vector.hpp"
#include "opweave/extend/op_def.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// A list of calls of elementwise operators, which a kernel runs in one pass over memory. It is
/// both the body of the `elementwise` operator and the epilogue of any other operator. It holds no
/// arrays: `Elementwise` adds those for a call, and a Problem has them among its inputs.
class ElementwiseProgram {
 public:
  static constexpr int kMaxSteps = 128;
  /// The most operands and results together.
  static constexpr int kMaxArrays = 16;
  /// An epilogue has fewer, because its operator's own arrays may be part of the same pass.
  static constexpr int kMaxEpilogueOperands = 7;

  /// What a step reads, or what the program gives.
  struct Value {
    enum class Kind : std::uint8_t {
      head,     ///< In an epilogue, the operator's own result.
      operand,  ///< The array at `index`.
      step,     ///< The result of the step at `index`.
      number,
    };

    constexpr Value() = default;
    constexpr Value(Kind kind, int index) : kind(kind), index(index) {}
    /// A number has the dtype of the step's first other argument that is not bool, or else f32.
    /// Beside a half type it keeps the precision of f32.
    constexpr Value(double number) : kind(Kind::number), number(number) {}

    friend bool operator==(const Value&, const Value&) = default;

    Kind kind = Kind::head;
    int index = 0;
    double number = 0;
  };

  /// One call of an operator that has `OpDef::elementwise`.
  class Step {
   public:
    const OpDef& op() const { return *op_; }
    /// Which of the operator's outputs it computes. Only the gradients of binary operators have
    /// two.
    int output() const { return output_; }
    std::span<const Value> arguments() const { return {arguments_.data(), count_}; }
    /// All of them are part of the plan, even those that are run-time fields in a call of their
    /// own.
    OptionsView options() const;
    /// The place of its name in `shorthands()`, if it is one of those applied to the value before
    /// it, with an operand as any second argument.
    std::optional<int> shorthand() const { return shorthand_; }
    /// That shorthand, or else the operator's name.
    std::string_view name() const;

   private:
    friend class ElementwiseProgram;

    const OpDef* op_ = nullptr;
    std::array<Value, 3> arguments_ = {};
    alignas(double) std::array<std::byte, 32> options_ = {};
    std::uint8_t count_ = 0;
    std::uint8_t output_ = 0;
    std::optional<std::uint8_t> shorthand_ = {};
  };

  /// The names of the most common steps, which are stored in a short form. All are operators but
  /// "relu6" (`clamp` from 0 to 6) and "gelu_tanh" (`gelu` with the tanh approximation).
  static std::span<const std::string_view> shorthands();

  Value add_operand();
  /// Appends a step, and gives its result. A sum of many arguments becomes a step for each
  /// addition. The gradient of a binary operator is not summed over any axes.
  Value apply(const OpDef& op, std::span<const Value> arguments,
              std::optional<OptionsView> options = {}, int output = 0);
  /// Appends a shorthand or an operator, in any letter case, on `last()` and then these arguments.
  Value then(std::string_view name, std::span<const Value> others = {});
  /// Without any, the one result is `last()`.
  void add_result(Value value);

  bool empty() const { return steps().empty() && operand_count_ == 0 && named_results().empty(); }
  std::span<const Step> steps() const { return steps_.items(); }
  int operand_count() const { return operand_count_; }
  /// The last step's result, or the head.
  Value last() const;
  /// Those that `add_result` was given.
  std::span<const Value> named_results() const { return results_; }
  std::vector<Value> results() const;
  /// Whether all steps are shorthands that read the operands in order, and the last is the result.
  bool is_simple_chain() const;

  /// Operands are counted from `first_operand`.
  void encode(Key& key, int first_operand) const;

 private:
  void check(Value value) const;
  std::optional<std::uint8_t> shorthand_of(const Step& step) const;

  detail::InlineVector<Step, 4> steps_;
  std::vector<Value> results_;
  int operand_count_ = 0;
};

/// The names of its steps, as in "mul+add+relu".
std::string to_string(const ElementwiseProgram& program);

}  // namespace opweave

#pragma GCC visibility pop
