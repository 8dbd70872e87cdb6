#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "opweave/elementwise.hpp"
#include "opweave/explain.hpp"
#include "opweave/extend/op_def.hpp"
#include "opweave/output.hpp"
#include "opweave/size.hpp"

#pragma GCC visibility push(default)

/// Operators by name, for bindings and frameworks. The typed functions in ops/ come through here.
namespace opweave {

/// Every operator, sorted by name. Definitions live as long as the process.
std::vector<const OpDef*> operators();
const OpDef& find_operator(std::string_view name);

/// One call, as a view of the caller's values.
struct Call {
  /// The epilogue's program, which is empty if there is none.
  const ElementwiseProgram& epilogue_program() const;
  std::span<const Array> epilogue_operands() const {
    return epilogue != nullptr ? epilogue->operands() : std::span<const Array>();
  }

  const OpDef& op;
  /// In the definition's order. Optional inputs may be empty arrays or, at the end, left out.
  std::span<const Array> inputs;
  OptionsView options;
  /// One for each output of the operator. Saved outputs that are left out are skipped.
  std::span<const Output> outputs;
  /// May be null. The `elementwise` operator has no inputs, and takes its whole program here.
  const Epilogue* epilogue = nullptr;
};

/// Runs the call under the current context. `results` has one entry for each output, and gets the
/// destination, a new array, or no array for an output that was skipped or does not apply.
void invoke(const Call& call, std::span<Array> results);

/// The value of an option that is an integer or a list of integers, as symbolic sizes.
struct SizeOption {
  std::string name;
  Sizes sizes;
};

/// The same, with these options in place of the call's own.
void invoke(const Call& call, std::span<const SizeOption> sizes, std::span<Array> results);

/// The number of the call's outputs, for an operator such as `split` where it varies.
std::size_t count_outputs(const Call& call);

/// Checks and plans the call without running it.
Explanation explain(const Call& call);

/// Checks the call's inputs and options and gives each output's dtype and shape, or nothing for an
/// output that does not apply. `call.outputs` is not used.
Specs infer(const Call& call);
/// The same from descriptors alone, before any array exists.
Specs infer(const OpDef& op, std::span<const Descriptor> inputs, OptionsView options);

}  // namespace opweave

#pragma GCC visibility pop
