#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "opweave/invoke.hpp"

/// The cases in tests/cases, whose format docs/adding-an-operator.md describes.
namespace opweave::testing {

struct CaseInput {
  /// No shape means that the input is left out.
  std::optional<Shape> shape = {};
  /// The dtype that the case is run in, unless this is set.
  std::optional<DType> dtype = {};
  std::optional<std::pair<double, double>> range = {};
  /// Values to repeat, in place of random ones.
  std::vector<double> data = {};
  /// With NaN and both infinities among the values.
  bool special = false;
};

/// The operands and options of one call.
struct Instance {
  const OpDef* op;
  std::vector<Array> inputs;
  Options options;
  Epilogue epilogue = {};

  Call call(std::span<const Output> outputs) const {
    return {*op, inputs, options, outputs, &epilogue};
  }
  /// Its inputs, and then its epilogue's operands. Some inputs may be absent.
  std::vector<Array> operands() const;
  /// The same call on what `change` makes of each of those that is there.
  Instance with_operands(const std::function<Array(const Array&)>& change) const;
  /// With copies of its operands on a device.
  Instance on(Device device) const;
  /// Runs under the current context, into new arrays, leaving any state as it is.
  std::vector<Array> results() const;
};

struct Case {
  const OpDef* op = nullptr;
  std::string name;
  std::vector<CaseInput> inputs;
  std::vector<std::pair<std::string, Value>> options;
  ElementwiseProgram epilogue;
  std::vector<CaseInput> epilogue_operands;
  std::vector<DType> dtypes;
  /// Goes through every alias pattern, not only the exact one.
  bool aliasing = false;
  /// Too large for the tests, and of a size worth timing.
  bool benchmark = false;
  /// No fast kernel has to take it.
  bool unusual = false;
  /// For a case of "<op>_backward", the case of "<op>" that it follows from.
  std::shared_ptr<const Case> forward;

  /// Row-major operands with seeded values.
  Instance instance(DType dtype) const;
};

const std::vector<Case>& all_cases();

}  // namespace opweave::testing
