#pragma once

#include <vector>

#include "bindings.hpp"
#include "opweave/invoke.hpp"

namespace opweave::python {

/// The type of `opweave.SKIP`.
struct Skip {};

inline bool runs_a_program(const OpDef& op) { return op.takes_epilogue && op.inputs.empty(); }

/// How many of an operator's inputs can be given by position. A late addition is a keyword only.
inline std::size_t positional_inputs(const OpDef& op) {
  return op.inputs.size() - (!op.inputs.empty() && op.inputs.back().is_late_addition ? 1 : 0);
}

/// Whether a call gives a tuple even when it asks for no saved outputs.
inline bool has_several_outputs(const OpDef& op) {
  return (op.outputs.size() > 1 && !op.outputs[1].saved) || op.outputs[0].arity == Arity::many;
}

/// Python's arguments, sorted into the parts of a call. Positional arguments are the operator's
/// inputs and then its options; `out`, `accumulate`, `epilogue` and `saved` are keywords only.
class ParsedCall {
 public:
  ParsedCall(const OpDef& op, const nb::args& args, const nb::kwargs& kwargs);

  Call view() const { return {op_, inputs_, options_, outputs_, &epilogue_}; }
  /// The options that are symbolic.
  std::span<const SizeOption> sizes() const { return sizes_; }

  bool gives_tuple() const {
    return traced_a_list_.value_or(has_several_outputs(op_) || outputs_.size() > 1);
  }

 private:
  void set_inputs(std::span<const nb::handle> given);
  void set_option(const Field& field, nb::handle value);
  void set_outputs(nb::handle out, nb::handle accumulate, bool saved);
  void set_epilogue(nb::handle steps);
  void add_step(nb::handle step);
  /// For the `elementwise` operator, whose arguments are a function and the arrays to call it on.
  void set_program(const nb::args& args);
  std::optional<DType> quantization_dtype(std::string_view name, nb::handle number) const;
  Array operand(std::string_view name, nb::handle object) const;
  /// The device for operands given as numbers: that of the first array, or else the context's.
  Device device() const;

  const OpDef& op_;
  std::vector<Array> inputs_;
  /// The indices of the inputs that were given as numbers.
  std::vector<std::size_t> numbers_;
  Options options_;
  std::vector<SizeOption> sizes_;
  std::vector<Output> outputs_;
  Epilogue epilogue_;
  /// For `elementwise`, whether its function gave a list and not one array.
  std::optional<bool> traced_a_list_;
};

}  // namespace opweave::python
