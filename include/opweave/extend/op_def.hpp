#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "opweave/dims.hpp"
#include "opweave/dtype.hpp"
#include "opweave/extend/schema.hpp"

#pragma GCC visibility push(default)

namespace opweave {

struct Problem;

/// The dtype and shape of a result.
struct Spec {
  DType dtype = DType::f32;
  Shape shape = {};

  friend bool operator==(const Spec&, const Spec&) = default;
};

/// One for each output, and empty where an output does not apply to the call.
using Specs = std::vector<std::optional<Spec>>;

/// How many arrays an operand stands for. `many` is one or more, and only for the last operand.
enum class Arity : std::uint8_t { one, optional, many };

struct InputDef {
  std::string name;
  Arity arity = Arity::one;
};

struct OutputDef {
  std::string name;
  /// `optional` marks an output that some calls do not have.
  Arity arity = Arity::one;
  /// For state such as a running mean: the input that is the destination unless another is given.
  std::optional<int> updates = {};
  /// The output is saved for the backward operator, like a mean or indices, and is only computed if
  /// asked for. Such outputs come last.
  bool saved = false;
};

/// All that the library knows of an operator, apart from its kernels.
struct OpDef {
  std::string name;
  /// One or two sentences, for bindings and the support table.
  std::string summary;
  std::vector<InputDef> inputs;
  std::vector<OutputDef> outputs;
  Schema options;
  /// Checks the inputs and options, and infers the outputs. It runs once for each key, so it sees
  /// no run-time fields and no destinations. expect.hpp has the usual checks.
  std::function<Specs(const Problem&)> infer;
  /// Counts the floating-point operations of a checked problem. Left empty for memory-bound
  /// operators.
  std::function<double(const Problem&)> flops = {};
  /// Checks the run-time fields, on every call.
  std::function<void(OptionsView)> check_run_time = {};
  /// Whether the first output takes an Epilogue.
  bool takes_epilogue = false;
  /// The operator quantizes an 8-bit first output from f32, after the epilogue.
  bool quantizes = false;
  /// The operator subtracts from a probability or takes its logarithm, so even a tiny result
  /// carries the rounding error of a number near 1. The tolerance of verify mode and tuning allows
  /// for that.
  bool rounds_near_one = false;
};

/// Adds an operator to the registry for the rest of the process. Its name must be new.
const OpDef& register_operator(OpDef definition);

}  // namespace opweave

#pragma GCC visibility pop
