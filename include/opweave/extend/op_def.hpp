#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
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
  /// For an optional last input that the operator gained after a release. Keys and stored graphs
  /// omit it where it is absent, and Python takes it only as a keyword. So older keys and calls
  /// keep their meaning.
  bool is_late_addition = false;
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

/// How an operator computes each element from the elements at the same place in its inputs. Such an
/// operator can be a step of an ElementwiseProgram, and passes fuse it.
struct ElementwiseDef {
  /// One output, as a functor of kernels/common/functor_table.inc on some of the inputs.
  struct Term {
    /// Empty for the first of those inputs itself.
    std::string functor;
    std::vector<int> inputs;
  };
  /// What becomes of a rounding error in an input.
  enum class Conditioning : std::uint8_t {
    good,           ///< The result changes about as little, as a sum or an activation does.
    poor,           ///< It may change much more, as a sine or an exponential does.
    discontinuous,  ///< It may jump, as a comparison or a cast does.
  };

  std::vector<Term> terms = {};
  Conditioning conditioning = Conditioning::poor;
  bool commutes = false;
  /// Gives another functor for these options and this dtype of the first input, or an empty name.
  std::string_view (*variant)(OptionsView, DType) = nullptr;
  /// Gives the functor's scalars, such as a slope or bounds.
  std::array<double, 3> (*scalars)(OptionsView, DType) = nullptr;
};

/// Whether an engine whose precision is bf16 runs an operator on f32 data in bf16.
struct Narrowing {
  enum class When : std::uint8_t {
    never,
    /// It passes values on or sums in f32, and so loses little more than one rounding.
    if_data_is_narrow,
    /// It gains enough to repay casting its inputs.
    always,
  };

  When when = When::never;
  /// So many of its first inputs are data. The others are parameters, which stay in f32.
  int data_inputs = std::numeric_limits<int>::max();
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
  /// Only built-in operators have this, since it names functors that are compiled into the kernels.
  std::optional<ElementwiseDef> elementwise = {};
  Narrowing narrowing = {};
  /// A result that would be f16 or bf16 may be given an f32 destination, and is then never rounded
  /// to the half type. Kernels need no code for this: see `Kernel::widens`.
  bool widens = false;
  /// The operator draws its result from the run-time options `seed`, which is optional, and
  /// `offset`. A call without a seed gets a new one, and a graph's body records every call.
  bool is_random = false;
  /// Only the graph compiler writes calls of the operator, for a device that has a kernel for it.
  /// `operators()` does not list it, and it may change in any release.
  bool is_internal = false;
};

/// Adds an operator to the registry for the rest of the process. Its name must be new.
const OpDef& register_operator(OpDef definition);

}  // namespace opweave

#pragma GCC visibility pop
